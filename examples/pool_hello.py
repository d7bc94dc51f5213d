"""Three members of a pool elect a leader, get its plan, and add up their parts.

Run it three times, on any machines of a grid that has a nameserver.
"""

import operator

import trio

import gridnet


async def main() -> None:
    async with gridnet.open_factory() as factory, factory.join("hello") as pool:
        group = pool.group(await pool.wait_for(3))
        leader = await pool.elect("leader")
        numbers = await group.broadcast(range(1_000_000), root=leader)
        total = await group.allreduce(sum(numbers[group.rank :: 3]), operator.add)
        print(f"{pool.me.name}: the leader is {leader.name} and the sum is {total}")


trio.run(main)
