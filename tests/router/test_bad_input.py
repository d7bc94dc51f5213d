"""Whatever one connection sends, only that connection suffers."""

import logging
import random
import re
import secrets
import sys
from contextlib import asynccontextmanager, suppress

import pytest
import trio

import gridnet
from gridnet.address import Endpoint
from gridnet.tasks import open_service_nursery
from gridnet.transport import gate
from gridnet.transport.attempts import Attempts
from gridnet.transport.channel import frame
from gridnet.wire import control
from gridnet.wire.preamble import Preamble, Suite
from tests.support import eventually, exchange, read_to_end, router_process, stream_pair, two_nodes

NONSENSE = {
    "an HTTP request": b"GET / HTTP/1.1\r\nHost: hub\r\n\r\n",
    "garbage": random.Random(1).randbytes(5000),
    "an unknown suite": Preamble(77, bytes(16)).encode(),
    "an unknown key": Preamble(Suite.ROUTER, bytes(16)).encode() + bytes(100),
}


async def hung_up_on(stream):
    with trio.fail_after(30), suppress(trio.BrokenResourceError):
        await read_to_end(stream)
    return True


def warnings(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


@asynccontextmanager
async def wiretap(target, alter=lambda position, byte: byte):
    """Yield a loopback endpoint that leads to `target`, and what has been sent through it."""
    sent = bytearray()

    async def copy(source, sink, tapped):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for data in source:
                if tapped:
                    data = bytes(alter(len(sent) + offset, byte) for offset, byte in enumerate(data))
                    sent.extend(data)
                await sink.send_all(data)
            await sink.send_eof()

    async def carry(client):
        async with await trio.open_tcp_stream(*target) as server, trio.open_nursery() as both:
            both.start_soon(copy, client, server, True)
            both.start_soon(copy, server, client, False)

    async with open_service_nursery() as nursery:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        await nursery.start(trio.serve_listeners, carry, listeners)
        yield Endpoint(*listeners[0].socket.getsockname()), sent


@pytest.mark.parametrize("victim", ["router", "node"])
@pytest.mark.parametrize("nonsense", NONSENSE)
async def test_a_stranger_is_hung_up_on_and_logged_sparingly(router, caplog, victim, nonsense):
    async with two_nodes("relay") as (alice, listener):
        established = await stream_pair(alice, listener)
        target = router.endpoints[0] if victim == "router" else listener.address.endpoints[0]
        for _ in range(50):
            async with await trio.open_tcp_stream(*target) as stream:
                await stream.send_all(NONSENSE[nonsense])
                assert await hung_up_on(stream)
        await exchange(*established, b"undisturbed")
        await exchange(*await stream_pair(alice, listener), b"and new ones too")
    assert len(warnings(caplog)) == 10
    assert all(line.startswith("closed a connection from 127.0.0.1: ") for line in warnings(caplog))


async def test_a_handshake_that_is_cut_short_or_replayed_is_never_accepted(caplog):
    async with two_nodes() as (alice, listener):
        target = listener.address.endpoints[0]
        async with wiretap(target) as (tap, recording):
            dialled = await alice.connect(gridnet.Address("bob", 80, (tap,)))
            await exchange(dialled, await listener.accept(), b"pay 100")
        for length in [*range(0, len(recording), 7), len(recording)]:
            async with await trio.open_tcp_stream(*target) as stream:
                await stream.send_all(recording[:length])
                with suppress(trio.BrokenResourceError):
                    await stream.send_eof()
                assert await hung_up_on(stream)
        with trio.move_on_after(0.1) as nobody_came:
            await listener.accept()
        assert nobody_came.cancelled_caught
    assert any("failed authentication" in line for line in warnings(caplog))


@pytest.mark.parametrize("position", [30, 80, 1000, 70_000])
async def test_a_flipped_bit_is_an_error_and_never_data(position):
    def flip(at, byte):
        return byte ^ (at == position)

    received = b""
    async with two_nodes() as (alice, listener), wiretap(listener.address.endpoints[0], flip) as (tap, _):
        with pytest.raises((gridnet.ConnectError, trio.BrokenResourceError)):
            dialled = await alice.connect(gridnet.Address("bob", 80, (tap,)))
            await dialled.send_all(bytes(80_000))
            await dialled.send_eof()
            async for data in await listener.accept():
                received += data
    assert not any(received) and len(received) < position


def claim(name):
    return frame(control.Claim(control.Holder(name, secrets.token_bytes(16), 0), "site", b""))


@pytest.mark.parametrize(
    "said",
    [
        b"\x00\x00\x00\x03abc",
        b"\xff\xff\xff\xff",
        frame(control.Ping()),
        claim("mallory") + claim("another"),
        claim("mallory") + frame(control.LinkState(bytes(16), 1, True, {})),
        claim("mallory") + frame(["Ask", 1, ["Find", "line\nbreak"]]),
    ],
    ids=["malformed", "4 GB", "no claim", "two claims", "a router's message", "a bad name"],
)
async def test_a_member_that_sends_nonsense_is_dropped(router, caplog, said):
    async with two_nodes("relay") as (alice, listener):
        hello = control.RouterHello(control.Role.NODE)
        reached = await alice.node.uplink.dialler.reach(router.endpoints[0], hello, Attempts())
        stream = reached.open_stream(alice.node.keeper)
        await stream.send_all(said)
        assert await hung_up_on(stream)
        await exchange(*await stream_pair(alice, listener), b"undisturbed")
        assert {node.name for node in router.report().nodes} == {"alice", "bob"}
    (line,) = warnings(caplog)
    assert line.startswith("dropped the node at 127.0.0.1")


async def test_a_dawdler_is_hung_up_on(router, monkeypatch):
    monkeypatch.setattr(gate, "HANDSHAKE_SECONDS", 0.2)
    async with await trio.open_tcp_stream(*router.endpoints[0]) as stream:
        await stream.send_all(b"grid")
        assert await hung_up_on(stream)


async def test_idle_strangers_cannot_lock_members_out():
    async with router_process(launcher=["prlimit", "--nofile=100"]) as router:
        strangers = [await trio.open_tcp_stream(*Endpoint.parse(router.address)) for _ in range(300)]
        async with two_nodes("relay") as (alice, listener):
            await exchange(*await stream_pair(alice, listener, timeout=8), b"members come first")
        for stranger in strangers:
            await stranger.aclose()


async def test_a_router_that_runs_out_of_descriptors_recovers():
    async with router_process(launcher=["prlimit", "--nofile=60"]) as router:
        async with two_nodes("relay") as (alice, listener):
            pairs = []
            with pytest.raises(gridnet.ConnectError):
                for _ in range(60):
                    pairs.append(await stream_pair(alice, listener, timeout=3))
            await eventually(lambda: re.search("can't accept connections for now.*ulimit", router.log))
            for pair in pairs:
                await exchange(*pair, bytes(300_000))
                await pair[0].aclose()
            await exchange(*await stream_pair(alice, listener), b"recovered")
        assert "Traceback" not in router.log


async def test_a_node_that_runs_out_of_descriptors_says_so_and_recovers(router):
    program = """if True:
        import resource, trio, gridnet
        async def main():
            async with gridnet.open_factory("bob") as bob, gridnet.open_factory(methods="direct") as alice:
                listener, streams = await bob.listen(80), []
                resource.setrlimit(resource.RLIMIT_NOFILE, (41 + SPARE, 41 + SPARE))
                try:
                    while True:
                        streams.append(await alice.connect("bob", 80, timeout=2))
                        streams.append(await listener.accept())
                except gridnet.ConnectError as error:
                    print(error)
                for stream in streams:
                    await stream.aclose()
                await trio.sleep(0.5)
                print((await alice.connect("bob", 80)).peer)
        trio.run(main)"""
    outputs = []
    for spare in 0, 1:  # the dialling end runs out first, or the accepting end
        run = await trio.run_process(
            [sys.executable, "-c", f"SPARE = {spare}\n{program}"], capture_stdout=True
        )
        outputs.append(run.stdout.decode())
    assert all(output.endswith("bob\n") for output in outputs)
    assert any("raise ulimit -n" in output.splitlines()[0] for output in outputs)
