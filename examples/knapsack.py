"""Branch and bound: the most valuable load that fits a knapsack. `python examples/knapsack.py [POOL]`.

Every worker prunes with the best load that any has found. A load that reaches the bound of the whole
problem cannot be beaten, so finding one aborts the rest of the search.
"""

import random
import sys

from gridnet import steal

generator = random.Random(3)
WEIGHTS = sorted(generator.randrange(1000, 9000) for _ in range(40))
ITEMS = [(weight, weight + 1000) for weight in WEIGHTS]  # (weight, value), most value per weight first
CAPACITY = sum(WEIGHTS) // 2

best = steal.Shared((0, ()), merge=max)  # (value, items)


def bound(start, room):
    """No load of the items from `start` on is worth more: as many as fit, and no room to spare."""
    count, left = 0, room
    for weight in WEIGHTS[start:]:
        if weight > left:
            break
        count, left = count + 1, left - weight
    return room + 1000 * count


def search(start=0, room=CAPACITY, value=0, load=()):
    """True once an unbeatable load is found, else None. The load itself is in `best`."""
    if value > best.value[0]:
        best.update((value, load))
    if value == bound(0, CAPACITY):
        return True
    if start == len(ITEMS) or value + bound(start, room) <= best.value[0]:
        return None
    weight, worth = ITEMS[start]
    branches = (
        [steal.spawn(search, start + 1, room - weight, value + worth, (*load, start))]
        if weight <= room
        else []
    )
    return steal.first(*branches, steal.spawn(search, start + 1, room, value, load))


if __name__ == "__main__":
    outcome = steal.measure(search, pool=sys.argv[1] if len(sys.argv) > 1 else None)
    print(f"value {best.value[0]} from items {best.value[1]}")
    print(outcome.statistics)
