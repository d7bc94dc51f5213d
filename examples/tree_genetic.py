"""A genetic search for a phrase, with an island per site.

A site's sub-master breeds its own population and has its workers score it. Only champions cross the
wide-area links: up to the master, and the best of them down to every island.

python tree_genetic.py        on this machine
python tree_genetic.py POOL   on the machines that run `gridnet worker --pool POOL`
"""

import random
import string
import sys

import trio

import gridnet.local
from gridnet import tree

GOAL = "any two programs can talk"
LETTERS = string.ascii_lowercase + " "
POPULATION, PARENTS, BATCH = 200, 20, 25


def score(batch: list[str]) -> list[tuple[int, str]]:
    """Stands in for an expensive simulation."""
    return [(sum(a == b for a, b in zip(genes, GOAL, strict=True)), genes) for genes in batch]


def breed(mother: str, father: str) -> str:
    choices = zip(mother, father, strict=True)
    return "".join(random.choice(LETTERS if random.random() < 0.04 else pair) for pair in choices)


class Master(tree.Node):
    best = 0, ""
    solved = trio.Event()

    async def start(self) -> str:
        await self.solved.wait()
        return self.best[1]

    def on_message(self, island, champion) -> None:
        if champion[0] > self.best[0]:
            self.best = champion
            self.children.broadcast(champion, retain=True)
        if champion[0] == len(GOAL):
            self.solved.set()

    def on_join(self, island) -> None:
        print(f"an island at {island.site}")

    def on_leave(self, island) -> None:
        print(f"lost the island at {island.site}; its next worker starts another")


class Island(tree.Node):
    migrant = 0, " " * len(GOAL)

    async def start(self) -> None:
        population = ["".join(random.choices(LETTERS, k=len(GOAL))) for _ in range(POPULATION)]
        while True:
            batches = await self.children.deal(
                population[at : at + BATCH] for at in range(0, POPULATION, BATCH)
            )
            parents = sorted([self.migrant, *(each for batch in batches for each in batch)])[-PARENTS:]
            if parents[-1][0] > self.migrant[0]:
                await self.parent.send(parents[-1])
            population = [breed(random.choice(parents)[1], random.choice(parents)[1]) for _ in population]

    def on_broadcast(self, champion) -> None:
        self.migrant = champion


class Worker(tree.Node):
    async def on_job(self, batch: list[str]) -> list[tuple[int, str]]:
        return await self.compute(score, batch)


async def main(pool_name: str | None = None) -> None:
    async with gridnet.local.open_pool(pool_name) as pool:
        print("found:", await tree.run(pool, master=Master(), submaster=Island(), worker=Worker()))


trio.run(main, *sys.argv[1:])
