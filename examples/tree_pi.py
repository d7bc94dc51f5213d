"""Monte Carlo pi on a tree. Any worker or sub-master may die: each dart still counts once.

python tree_pi.py        on this machine
python tree_pi.py POOL   on the machines that run `gridnet worker --pool POOL`
"""

import random
import sys

import trio

import gridnet.local
from gridnet import tree

BLOCKS, BATCHES, DARTS = 10, 20, 20_000


def throw(seed: int) -> int:
    rng = random.Random(seed)
    return sum(rng.random() ** 2 + rng.random() ** 2 < 1 for _ in range(DARTS))


class Master(tree.Node):
    async def start(self) -> float:
        hits = await self.children.deal(range(BLOCKS))
        return 4 * sum(hits) / (BLOCKS * BATCHES * DARTS)


class Site(tree.Node):
    capacity = 2  # the next block is already here when one runs out

    async def on_job(self, block: int) -> int:
        return sum(await self.children.deal(range(block * BATCHES, (block + 1) * BATCHES)))


class Worker(tree.Node):
    async def on_job(self, seed: int) -> int:
        return await self.compute(throw, seed)


async def main(pool_name: str | None = None) -> None:
    async with gridnet.local.open_pool(pool_name) as pool:
        pi = await tree.run(pool, master=Master(), submaster=Site(), worker=Worker())
    print(f"pi is about {pi:.4f}")


trio.run(main, *sys.argv[1:])
