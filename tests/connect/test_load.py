"""Many connections, many nodes, and receivers that don't keep up."""

import resource
from contextlib import AsyncExitStack

import psutil
import pytest
import trio

import gridnet
from gridnet.connect import resumable
from gridnet_router import open_router
from tests.grid import check_echo, echo
from tests.support import eventually, read_to_end, router_process, stream_pair, two_nodes


@pytest.fixture
def many_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


async def call(factory, name, method):
    async with await factory.connect(name, 80) as stream:
        await check_echo(stream, 100)
        assert stream.path.method == method


async def test_a_pair_dials_each_other_at_once(router, method):
    async with (
        gridnet.open_factory("alice", methods=[method]) as alice,
        gridnet.open_factory("bob", methods=[method]) as bob,
        trio.open_nursery() as serving,
    ):
        await serving.start(trio.serve_listeners, echo, [await alice.listen(80), await bob.listen(80)])
        async with trio.open_nursery() as calling:
            for _ in range(25):
                calling.start_soon(call, alice, "bob", method)
                calling.start_soon(call, bob, "alice", method)
        serving.cancel_scope.cancel()


async def test_a_thousand_redials(router, method):
    async with two_nodes(method) as (alice, listener), trio.open_nursery() as nursery:
        await nursery.start(trio.serve_listeners, echo, [listener])
        for _ in range(1000):
            await call(alice, "bob", method)
        nursery.cancel_scope.cancel()


async def test_800_nodes_start_at_once(many_descriptors):
    names = set()

    async def be_node(address):
        async with gridnet.open_factory(routers=address) as factory:
            names.add(factory.name)
            await trio.sleep_forever()

    async with open_router(listen="127.0.0.1:0") as router, trio.open_nursery() as nursery:
        for _ in range(800):
            nursery.start_soon(be_node, router.address)
        await eventually(lambda: len(names) == 800, seconds=90)
        await eventually(lambda: {node.name for node in router.report().nodes} == names, seconds=60)
        nursery.cancel_scope.cancel()


async def test_stalled_receivers_block_their_senders_and_cost_the_router_no_memory():
    """There are more of them than the router has pipes."""
    sent = {}

    async def flood(stream):
        while True:
            await stream.send_all(bytes(1_000_000))
            sent[stream] = sent.get(stream, 0) + 1
            blocked.deadline = trio.current_time() + 2

    async with router_process() as router, two_nodes("relay") as (alice, listener), AsyncExitStack() as stack:
        pairs = [await stream_pair(alice, listener) for _ in range(40)]
        before = psutil.Process(router.pid).memory_info().rss
        with trio.move_on_after(20) as blocked:
            async with trio.open_nursery() as nursery:
                for dialled, accepted in pairs:
                    stack.callback(accepted.close, clean=False)
                    nursery.start_soon(flood, dialled)
        assert max(sent.values()) < 64
        assert psutil.Process(router.pid).memory_info().rss - before < 4_000_000
        dialled, accepted = await stream_pair(alice, listener)
        await dialled.send_all(b"others still get through")
        assert await accepted.receive_some() == b"others still get through"


async def test_a_reply_follows_a_half_close(router, method):
    async with two_nodes(method) as (alice, listener), trio.open_nursery() as nursery:
        dialled, accepted = await stream_pair(alice, listener)

        async def reply():
            async with accepted:
                request = await read_to_end(accepted)
                await trio.sleep(0.2)
                await accepted.send_all(request * 2_000_000)

        nursery.start_soon(reply)
        await dialled.send_all(b"again")
        await dialled.send_eof()
        intact = await read_to_end(dialled) == b"again" * 2_000_000
        assert intact


async def test_a_crowd_of_resumable_streams_beats_slower_and_still_answers_a_lone_one(router, monkeypatch):
    monkeypatch.setattr(resumable, "MOST_HEARTBEATS", 1)
    async with two_nodes() as (alice, listener), gridnet.open_factory() as carol:
        crowd = [await stream_pair(alice, listener, resume=True) for _ in range(20)]
        lone, its_end = await stream_pair(carol, listener, resume=True)
        paths = [lone.path, *(dialled.path for dialled, _ in crowd)]
        await trio.sleep(6)
        assert trio.current_time() - crowd[-1][0].heard > 4
        assert (lone.patience, its_end.patience) == (3, 63)
        assert paths == [lone.path, *(dialled.path for dialled, _ in crowd)]
