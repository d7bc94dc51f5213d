import operator
import random
import threading
import tracemalloc

import numpy
import pytest
import trio

import gridnet
from gridnet.pool import MemberGoneError, NotServedError, PoolError, UnreachableError, exchange
from tests.pool.helpers import descriptors, each, eventually, member_process, open_grid


async def test_objects_arrive_in_order_under_their_tag():
    async with open_grid() as grid:
        a, b = await grid.members(2)
        for receiver in a, b:
            for number in range(100):
                await a.send(receiver.me, {"number": number}, "odd" if number % 2 else "")
            assert [await receiver.receive("odd") for _ in range(50)] == [
                (a.me, {"number": number}) for number in range(1, 100, 2)
            ]
            assert await receiver.receive(sender=a.me) == (a.me, {"number": 0})


async def test_a_handler_first_gets_what_was_waiting():
    async with open_grid() as grid:
        a, b = await grid.members(2)
        a.post(b.me, 1, "tag")
        await a.call(b.me, int)
        got = []
        with b.handling("tag", lambda sender, message: got.append(message)):
            assert got == [1]
            a.post(b.me, 2, "tag")
            await eventually(lambda: got == [1, 2])


async def test_a_large_array_is_not_copied_and_may_be_changed_after_sending():
    async with open_grid() as grid:
        a, b = await grid.members(2)
        array = numpy.arange(8_000_000.0)
        tracemalloc.start()
        await a.send(b.me, {"array": array})
        array[:] = 0
        _, message = await b.receive()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.3 * array.nbytes  # the receiver's array is mapped memory, which isn't traced
        assert (message["array"] == numpy.arange(8_000_000.0)).all()
        message["array"][0] = 1


@pytest.mark.parametrize("make", [numpy.ones, lambda size: bytearray(b"\1" * size)])
async def test_a_cancelled_send_never_delivers_later_changes(make):
    async with open_grid() as grid:
        a, b = await grid.members(2)
        await a.call(b.me, int)
        data = make(30_000_000)
        with trio.move_on_after(0.005) as scope:
            await a.send(b.me, data)
        assert scope.cancelled_caught
        data[-1] = 0
        assert (await b.receive())[1][-1] == 1


@pytest.mark.parametrize("to_itself", [False, True])
async def test_neither_end_keeps_the_last_message(to_itself):
    async with open_grid() as grid:
        a, b = await grid.members(2)
        receiver, size = a if to_itself else b, 3_000_000
        tracemalloc.start()
        try:
            await a.send(receiver.me, numpy.ones(size, numpy.uint8))
            assert (await receiver.receive())[1].sum() == size
            await eventually(lambda: tracemalloc.get_traced_memory()[0] < size / 2)
        finally:
            tracemalloc.stop()


async def test_cut_connections_lose_and_repeat_nothing():
    async with open_grid() as grid:
        a, b = await grid.members(2)
        rng = random.Random(1)

        async def talk(pair):
            me, other = pair
            for number in range(600):
                me.post(other.me, (number, bytes(rng.choice([0, 100_000]))))
                await trio.sleep(0.001)
                if number % 40 == 20:
                    for line in me._exchange._lines:
                        line.scope.cancel()
            return [(await me.receive())[1][0] for _ in range(600)]

        assert await each(talk, [(a, b), (b, a)]) == [list(range(600))] * 2


async def test_what_was_sent_arrives_before_its_sender_has_left():
    async with open_grid() as grid:
        b = await grid.member()
        async with gridnet.open_factory() as factory, factory.join("pool") as a:
            for number in range(1000):
                await a.send(b.me, number)
        await b.wait_gone(a.me)
        assert [(await b.receive(sender=a.me))[1] for _ in range(1000)] == list(range(1000))
        with pytest.raises(MemberGoneError):
            await b.receive(sender=a.me)


async def test_calls_return_results_and_raise_exceptions_with_their_traceback():
    def divide(x, by):
        return x / by

    async def where():
        return trio.lowlevel.in_trio_task()

    class Awkward(Exception):
        def __init__(self, first, second):
            super().__init__("awkward")

    def be_awkward():
        raise Awkward(1, 2)

    async with open_grid() as grid:
        a, b = await grid.members(2)
        assert await a.call(b.me, divide, 6, by=3) == 2
        assert await a.call(b.me, where)
        assert (await a.call(b.me, operator.neg, numpy.ones(100_000))).sum() == -100_000
        with pytest.raises(ZeroDivisionError) as caught:
            await a.call(b.me, divide, 1, 0)
        assert "in divide" in str(caught.value.__cause__)
        with pytest.raises(PoolError, match="awkward"):
            await a.call(b.me, be_awkward)
        with pytest.raises(TypeError, match="pickle"):
            await a.call(b.me, threading.Lock)
        with pytest.raises(NotServedError):
            await a.call(b.me, "service")


async def test_a_service_is_cancelled_with_its_call():
    started, ended = trio.Event(), []

    async def serve(caller, word):
        started.set()
        try:
            await trio.sleep_forever()
        finally:
            ended.append((caller, word))

    async with open_grid() as grid:
        a, b = await grid.members(2)
        with b.serving("service", serve):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(a.call, b.me, "service", "word")
                await started.wait()
                nursery.cancel_scope.cancel()
            await eventually(lambda: ended == [(a.me, "word")])


async def test_a_dead_peer_raises_for_everyone_who_waits():
    async with open_grid() as grid:
        a = await grid.member()
        with member_process("victim") as running:
            _, victim = await a.wait_for(2)
            await a.call(victim, int)
            running.kill()
        attempts = [
            lambda: a.call(victim, int),
            lambda: a.receive(sender=victim),
            lambda: a.send(victim, numpy.ones(1_000_000)),
        ]
        assert [type(error) for error in await each(lambda attempt: attempt(), attempts)] == [
            MemberGoneError
        ] * 3


async def test_a_living_peer_that_cannot_be_reached_raises(monkeypatch):
    monkeypatch.setattr(exchange, "PATIENCE", -19.5)
    async with open_grid() as grid:
        a, b = await grid.members(2)
        connect = a.factory.connect
        monkeypatch.setattr(a.factory, "connect", lambda name, port: connect(name, 9))
        with pytest.raises(UnreachableError, match=b.me.name):
            await a.call(b.me, int)
        monkeypatch.undo()
        await b.call(a.me, int)
        assert await a.call(b.me, int) == 0


async def test_connections_are_made_on_demand_and_stay_bounded(monkeypatch):
    async with open_grid() as grid:
        others = await grid.members(30)
        hub = await grid.member(max_connections=4)
        await trio.sleep(0.5)
        before = descriptors()
        for _ in range(2):
            for other in others:
                assert await hub.call(other.me, int) == await other.call(hub.me, int) == 0
                assert descriptors() <= before + 2 * 10  # both ends are in this process
        assert await each(lambda other: other.call(hub.me, int), others) == [0] * 30
        assert await each(lambda other: hub.call(other.me, int), others) == [0] * 30
        monkeypatch.setattr(exchange, "IDLE", 0.1)
        await eventually(lambda: descriptors() <= before)
