import operator
from collections import Counter

import numpy
import pytest
import trio

from gridnet.pool import MemberGoneError, PoolError
from tests.pool.helpers import each, open_grid


async def test_collectives_give_the_right_results_and_enter_each_site_once():
    async with open_grid() as grid:
        pools = await grid.members(21, sites="abc")
        members, root = pools[0].members, pools[4].me

        def crossings():
            return Counter(
                {(p.me.site, site): n for p in pools for site, n in p.traffic.items() if site != p.me.site}
            )

        got = await each(lambda p: p.group(members).broadcast(numpy.full(50_000, p.me.port), root), pools)
        assert all((array == root.port).all() for array in got)
        assert crossings() == {("b", "a"): 1, ("b", "c"): 1}
        sums = await each(lambda p: p.group(members).reduce(p.group(members).rank, operator.add, root), pools)
        assert sums == [None] * 4 + [210] + [None] * 16
        assert crossings() == {("b", "a"): 1, ("b", "c"): 1, ("a", "b"): 1, ("c", "b"): 1}
        everyone = await each(lambda p: p.group(members).allreduce({p.me}, operator.or_), pools)
        assert everyone == [set(members)] * 21


async def test_nobody_passes_a_barrier_before_the_last_arrives():
    async with open_grid() as grid:
        pools = await grid.members(7, sites="ab")
        arrived = []

        async def arrive(pool):
            await trio.sleep(0.3 * (pool is pools[5]))
            arrived.append(pool)
            await pool.group(pool.members).barrier()
            return len(arrived)

        assert await each(arrive, pools) == [7] * 7


@pytest.mark.parametrize("leaver", [0, 1, 11])
async def test_a_member_that_goes_makes_the_barrier_raise_everywhere(leaver):
    async with open_grid() as grid:
        pools = await grid.members(12, sites="ab")
        members = pools[0].members
        grid.nursery.start_soon(grid.stop, pools.pop(leaver))
        errors = await each(lambda pool: pool.group(members).barrier(), pools)
        assert [(type(error), error.member) for error in errors] == [(MemberGoneError, members[leaver])] * 11


async def test_a_failed_operation_raises_everywhere_and_leaves_the_group_usable():
    async with open_grid() as grid:
        pools = await grid.members(8, sites="ab")
        errors = await each(lambda p: p.group(p.members).allreduce(0, operator.truediv), pools)
        assert {type(error) for error in errors} == {ZeroDivisionError}
        assert await each(lambda p: p.group(p.members).allreduce(1, operator.add), pools) == [8] * 8
        with pytest.raises(PoolError, match="must have this member"):
            pools[0].group(pools[0].members[1:])
