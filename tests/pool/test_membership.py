import os
import signal
import subprocess

import pytest
import trio

import gridnet
from gridnet.errors import SettingsError
from gridnet.pool import MemberGoneError, NoNameserverError, RefusedError, limits
from tests.pool.helpers import each, member_process, open_grid, process, take


def names(pool):
    return [member.name for member in pool.members]


async def test_all_see_one_order_and_a_burst_takes_few_broadcasts():
    async with open_grid() as grid:
        first = await grid.member("first")
        pools = [first, *await each(lambda n: grid.member(f"m{n}"), range(40))]
        await each(lambda pool: pool.wait_for(41), pools)
        assert all(pool.members == first.members for pool in pools)
        assert first.members[0] == first.me
        assert first.broadcasts < 20


async def test_events_tell_leaving_from_dying_and_stay_in_their_pool():
    async with open_grid() as grid:
        a = await grid.member("a")
        stranger = await grid.member("stranger", pool="other")
        events, strangers_events = a.events(), stranger.events()
        await grid.stop(await grid.member("b"))
        with member_process("c"):
            assert await take(events, 4) == [("joined", "a"), ("joined", "b"), ("left", "b"), ("joined", "c")]
        assert await take(events, 1) == [("died", "c")]
        await stranger.signal("alone")
        assert await take(strangers_events, 2) == [("joined", "stranger"), ("signal", "stranger")]


async def test_a_frozen_member_delays_nobody_and_is_told_that_it_died():
    async with open_grid() as grid:
        a = await grid.member("a")
        with member_process("frozen", timeout=8, stderr=subprocess.PIPE) as frozen:
            _, victim = await a.wait_for(2)
            frozen.send_signal(signal.SIGSTOP)
            for _ in range(300):  # more than its socket will hold
                await a.register("noise", os.urandom(60_000))
            await grid.member("b")
            assert victim in a
            with pytest.raises(MemberGoneError, match="frozen"):
                await a.call(victim, print)
            frozen.send_signal(signal.SIGCONT)
            assert b"declared dead" in await trio.to_thread.run_sync(frozen.stderr.read)


async def test_the_next_candidate_wins_when_the_winner_goes():
    async with open_grid() as grid:
        a, b, c = await grid.members(3)
        assert [await pool.elect("boss") for pool in (b, c, a)] == [b.me] * 3
        events = a.events()
        await grid.stop(b)
        assert (await take(events, 5))[3:] == [("left", b.me.name), ("elected", c.me.name)]
        c.withdraw("boss")
        await c.wait_until(lambda: c.winner("boss") == a.me)
        assert c.winner("other") is None


async def test_signals_reach_their_targets_and_termination_everyone():
    async with open_grid() as grid:
        a, b, c = await grid.members(3)
        heard = {b: [], c: []}
        with b.watching(heard[b].append), c.watching(heard[c].append):
            await a.signal("for b", b.me)
            await a.signal("for all")
            await a.terminate()
            await each(lambda pool: pool.wait_until(lambda: pool.terminated), [b, c])
        assert [event.name or event.kind for event in heard[b]] == ["for b", "for all", "terminated"]
        assert heard[c] == heard[b][1:]


async def test_a_registered_endpoint_is_found_and_goes_with_its_owner():
    async with open_grid() as grid:
        a, b = await grid.members(2)
        async with await a.factory.listen() as listener:
            await a.register("db", str(listener.address))
            async with await b.factory.connect(await b.lookup("db")) as stream:
                assert stream.peer == a.me.name
        with pytest.raises(RefusedError, match="another member"):
            await b.register("db", "mine")
        await grid.stop(a)
        await b.wait_gone(a.me)
        await b.register("db", "mine")
        assert await (await grid.member()).lookup("db") == "mine"


async def test_work_carries_on_through_a_restart_of_the_nameserver():
    async with open_grid() as grid:
        a, b, c = await grid.members(3)
        await b.elect("boss")
        await c.register("key", 1)
        order, events = names(a), a.events()
        await grid.stop(grid.first_nameserver)
        assert await a.call(b.me, pow, 2, 5) == 32
        grid.nursery.start_soon(c.signal, "while it was down")
        await grid.nameserver(settle=1)
        assert (await take(events, 4))[3:] == [("signal", c.me.name)]
        late = await grid.member("late")
        assert names(late) == [*order, "late"]
        assert (late.winner("boss"), await late.lookup("key")) == (b.me, 1)
        assert await take(events, 1) == [("joined", "late")]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_standby_takes_over(fault):
    async with open_grid(nameserver=False) as grid:
        with process("-m", "gridnet", "nameserver") as first:
            a, b = await grid.members(2, wait=30, timeout=4)
            await grid.nameserver(settle=1)
            first.send_signal(fault)
            await a.signal("still here")
            assert names(await grid.member("late")) == [a.me.name, b.me.name, "late"]


async def test_without_a_nameserver_the_error_says_how_to_start_one(router):
    async with gridnet.open_factory() as factory:
        with pytest.raises(NoNameserverError, match="gridnet nameserver"):
            async with factory.join("pool", wait=0.1):
                pass


async def test_the_users_own_exception_comes_out_as_it_is():
    async with open_grid(), gridnet.open_factory() as factory:
        with pytest.raises(KeyError):
            async with factory.join("pool"):
                raise KeyError


async def test_limits_refuse_the_newcomer_and_disturb_nobody(monkeypatch):
    monkeypatch.setattr(limits, "POOLS", 1)
    monkeypatch.setattr(limits, "MEMBERS", 2)
    monkeypatch.setattr(limits, "ELECTIONS", 1)
    monkeypatch.setattr(limits, "REGISTRY_BYTES", 1000)
    async with open_grid() as grid:
        a, b = await grid.members(2)
        await a.elect("only")
        for attempt, reason in [
            (lambda: grid.member(pool="second"), "at most 1 pools"),
            (grid.member, "at most 2 members"),
            (lambda: a.elect("second"), "at most 1 elections"),
            (lambda: a.register("key", bytes(2000)), "at most 1000 bytes"),
            (lambda: a.register("key", bytes(100_000)), "send it as a message"),
            (lambda: a.signal("x" * 300), "at most 256"),
            (lambda: grid.member(attributes={str(n): "" for n in range(40)}), "at most 32 attributes"),
            (lambda: grid.member(attributes={str(n): "x" * 200 for n in range(30)}), "at most 4096 bytes"),
        ]:
            with pytest.raises(RefusedError, match=reason):
                await attempt()
        with pytest.raises(SettingsError, match="not a usable name"):
            await grid.member(pool="two words")
        await b.signal("fine")
        assert b.members == (a.me, b.me)
        await grid.stop(b)
        monkeypatch.setattr(limits, "STATE_BYTES", 100)
        with pytest.raises(RefusedError, match="at most 100 bytes"):
            await grid.member()
