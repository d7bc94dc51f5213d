"""Choosing a server for each task of a group. Arithmetic only: tasks and servers are numbers here.

HEFT (Topcuoglu, Hariri and Wu, 2002) takes the tasks by the length of the path below them, and gives each
the server where it would end first. That never looks at where a result is needed next, so a local search
then moves and swaps tasks for as long as the whole group ends sooner.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

HOME = -1  # the caller's place, in the last row and column of `links`
EFFORT = 100_000  # tasks that the local search may lay out, in all its trials
REACH = 12  # how far apart two tasks may be for it to exchange them


class Link(NamedTuple):
    latency: float  # seconds, one way
    bandwidth: float  # bytes a second

    def seconds(self, size: float) -> float:
        return self.latency + size / self.bandwidth


class Stored(NamedTuple):
    """An input that an earlier group made, or will have made at the time `ready`."""

    server: int
    size: float
    ready: float = 0.0


@dataclass(frozen=True)
class Work:
    cost: float
    output: float  # bytes
    servers: Sequence[int]  # those that may run it
    needs: Sequence[int] = ()  # earlier tasks of the group
    upload: float = 0.0  # bytes from home, which leave once its other inputs exist
    stored: Sequence[Stored] = ()


class Slot(NamedTuple):
    server: int
    start: float
    end: float


class Problem:
    """Servers run one task at a time, from `free_at` on. Results that no task needs are wanted at home."""

    def __init__(
        self,
        tasks: Sequence[Work],
        speeds: Sequence[float],
        free_at: Sequence[float],
        links: Sequence[Sequence[Link]],
    ) -> None:
        self.tasks, self.speeds, self.free_at, self.links = tasks, speeds, free_at, links
        self._last = set(range(len(tasks))).difference(*(task.needs for task in tasks))

    def solve(self) -> list[Slot]:
        order = self._ranked()
        best = self.lay_out(order)
        trials = EFFORT // len(order)
        starts = [
            best,
            *(self.lay_out(order, each) for each in itertools.islice(self._gathered(best), trials // 4)),
        ]
        results = []
        for slots in sorted(starts, key=self._merit):
            slots, trials = self._improve(order, slots, trials)
            results.append(slots)
        return min(results, key=self._merit)

    def lay_out(self, order: Sequence[int], servers: Sequence[int] | None = None) -> list[Slot]:
        """Start the tasks in `order`, on the given servers or else each where it would end first."""
        free_at, slots = list(self.free_at), [Slot(HOME, 0.0, 0.0)] * len(order)
        for number in order:
            choices = [servers[number]] if servers else self.tasks[number].servers
            options = [self._slot(number, server, free_at[server], slots) for server in choices]
            slots[number] = slot = min(options, key=lambda slot: self._delivered(number, slot))
            free_at[slot.server] = slot.end
        return slots

    def seconds(self, slots: Sequence[Slot]) -> float:
        """When the last result is home."""
        return max(self._delivered(number, slots[number]) for number in self._last)

    def _slot(self, number: int, server: int, free_at: float, slots: Sequence[Slot]) -> Slot:
        task = self.tasks[number]
        inputs = [(slots[each].server, self.tasks[each].output, slots[each].end) for each in task.needs]
        inputs += task.stored
        ready = max([end for _, _, end in inputs], default=0.0)  # Dask moves nothing until all of them exist
        moving = [self.links[holder][server].seconds(size) for holder, size, _ in inputs if holder != server]
        start = max(free_at, ready + self.links[HOME][server].seconds(task.upload) + max(moving, default=0.0))
        return Slot(server, start, start + task.cost / self.speeds[server])

    def _delivered(self, number: int, slot: Slot) -> float:
        if number not in self._last:
            return slot.end
        return slot.end + self.links[slot.server][HOME].seconds(self.tasks[number].output)

    def _merit(self, slots: Sequence[Slot]) -> tuple[float, float]:
        """Less is better. The sum leads on where no single change shortens the whole."""
        return self.seconds(slots), sum(slot.end for slot in slots)

    def _ranked(self) -> list[int]:
        pace = fmean(1 / speed for speed in self.speeds)
        per_byte = fmean(1 / link.bandwidth for row in self.links for link in row)
        ranks = [0.0] * len(self.tasks)
        for number, task in reversed(list(enumerate(self.tasks))):
            ranks[number] += task.cost * pace + task.output * per_byte
            for need in task.needs:
                ranks[need] = max(ranks[need], ranks[number])
        return sorted(range(len(ranks)), key=lambda number: -ranks[number])

    def _gathered(self, slots: Sequence[Slot]) -> Iterator[list[int]]:
        """Everything on one server, as far as it may be: no single move leads there when data is heavy."""
        for server in sorted(range(len(self.speeds)), key=lambda server: -self.speeds[server]):
            yield [
                server if server in task.servers else slot.server
                for task, slot in zip(self.tasks, slots, strict=True)
            ]

    def _improve(self, order: list[int], slots: list[Slot], trials: int) -> tuple[list[Slot], int]:
        while True:
            merit = self._merit(slots)
            for other_order, servers in self._neighbours(order, [slot.server for slot in slots]):
                if (trials := trials - 1) < 0:
                    return slots, 0
                if self._merit(trial := self.lay_out(other_order, servers)) < merit:
                    order, slots = other_order, trial
                    break
            else:
                return slots, trials

    def _neighbours(self, order: list[int], servers: list[int]) -> Iterator[tuple[list[int], list[int]]]:
        for changes in self._moves(servers):
            if all(server in self.tasks[number].servers for number, server in changes.items()):
                yield order, [changes.get(number, server) for number, server in enumerate(servers)]
        for early, late in _near_pairs(len(order)):
            overtaken = order[early:late]
            if servers[order[early]] == servers[order[late]]:
                if set(overtaken).isdisjoint(self.tasks[order[late]].needs):
                    yield [*order[:early], order[late], *overtaken, *order[late + 1 :]], servers

    def _moves(self, servers: list[int]) -> Iterator[dict[int, int]]:
        """One task elsewhere, alone or with those it needs; or two that change places."""
        for number, task in enumerate(self.tasks):
            for server in task.servers:
                if server != servers[number]:
                    yield {number: server}
                    if task.needs:
                        yield dict.fromkeys([number, *task.needs], server)
        for one, other in _near_pairs(len(servers)):
            if servers[one] != servers[other]:
                yield {one: servers[other], other: servers[one]}


def _near_pairs(count: int) -> Iterator[tuple[int, int]]:
    return ((one, other) for one in range(count) for other in range(one + 1, min(count, one + REACH)))
