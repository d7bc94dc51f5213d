import array
import itertools
import mmap
import random
from functools import partial

import pytest
import trio
import trio.testing

import gridnet
from gridnet.transport import kernel
from tests.support import exchange, read_to_end, stream_pair, two_nodes

PAYLOAD = random.Random(1).randbytes(3_000_000)


@pytest.fixture(params=["linux", "portable"])
def platform(request, monkeypatch):
    monkeypatch.setattr(kernel, "LINUX", request.param == "linux")


@pytest.fixture
async def portable_router(platform, home):
    from gridnet_router import open_router

    async with open_router("hub", listen="127.0.0.1:0") as running:
        yield running


async def clog(streams):
    """Fill every buffer on the way, until none of the streams has had room for a while."""

    async def fill(stream):
        while True:
            await stream.wait_send_all_might_not_block()
            await stream.send_all(bytes(16384))
            quiet.deadline = trio.current_time() + 0.3

    with trio.move_on_after(1) as quiet:
        async with trio.open_nursery() as nursery:
            for stream in streams:
                nursery.start_soon(fill, stream)


@pytest.mark.parametrize("resume", [False, True], ids=["ordinary", "resumable"])
async def test_streams_keep_trios_contract(router, method, resume):
    async with two_nodes(method) as (alice, listener):
        make = partial(stream_pair, alice, listener, resume=resume)

        async def make_clogged():
            pair = await make()
            await clog(pair)
            return pair

        await trio.testing.check_half_closeable_stream(make, make_clogged)


async def test_bytes_cross_both_ways(portable_router, method):
    async with two_nodes(method) as (alice, listener):
        dialled, accepted = await stream_pair(alice, listener)
        assert (dialled.peer, accepted.peer) == ("bob", "alice")
        for stream in dialled, accepted:
            assert stream.path.method == method
            assert stream.path.routers == (("hub",) if method == "relay" else ())
        await exchange(dialled, accepted, PAYLOAD)


@pytest.mark.parametrize("kind", ["ordinary", "resumable", "bare"])
async def test_buffers_of_any_size_can_be_received_into(router, kind):
    async def send():
        await dialled.send_all(PAYLOAD)
        await dialled.send_eof()

    sizes = itertools.cycle([1, 65_519, 100, 200_000, 65_518, 65_520, 7, 700_000, 70_000])
    async with gridnet.open_factory("bob") as bob, gridnet.open_factory("alice") as alice:
        listener = await bob.listen(encrypt=kind != "bare")
        dialled, accepted = await stream_pair(
            alice, listener, resume=kind == "resumable", encrypt=kind != "bare"
        )
        for useless in b"fixed", bytearray():
            with pytest.raises(ValueError, match="writable, with room"):
                await accepted.receive_into(useless)
        with trio.move_on_after(0.01), mmap.mmap(-1, 100) as memory:  # it can't be closed while in use
            await accepted.receive_into(memory)
        received = bytearray()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send)
            while size := await accepted.receive_into(buffer := bytearray(next(sizes))):
                received += buffer[:size] + await accepted.receive_some(next(sizes))
        intact = received == PAYLOAD
        assert intact


async def test_any_buffer_can_be_sent(router):
    numbers = array.array("d", range(50_000))
    async with two_nodes() as (alice, listener):
        dialled, accepted = await stream_pair(alice, listener)
        async with dialled:
            for data in numbers, b"", memoryview(b"abcdef")[::2]:
                await dialled.send_all(data)
        assert await read_to_end(accepted) == numbers.tobytes() + b"ace"


@pytest.mark.parametrize("resume", [False, True], ids=["ordinary", "resumable"])
async def test_all_is_delivered_after_the_sender_has_left(router, method, resume):
    async def send_and_leave():
        async with gridnet.open_factory(methods=[method]) as alice:
            async with await alice.connect("bob", 80, resume=resume) as stream:
                await stream.send_all(PAYLOAD)

    async with gridnet.open_factory("bob") as bob, trio.open_nursery() as nursery:
        listener = await bob.listen(80)
        nursery.start_soon(send_and_leave)
        stream = await listener.accept()
        await trio.sleep(0.3)
        await stream.send_eof()  # a record that the sender never reads
        received = bytearray()
        async for chunk in stream:
            received += chunk
            await trio.sleep(0.005)
    assert len(received) == len(PAYLOAD) and received == PAYLOAD


@pytest.mark.parametrize("resume", [False, True], ids=["ordinary", "resumable"])
async def test_closing_by_cancellation_is_an_error_at_the_other_end(router, method, resume):
    async with two_nodes(method) as (alice, listener):
        dialled, accepted = await stream_pair(alice, listener, resume=resume)
        await dialled.send_all(b"half")
        await trio.aclose_forcefully(dialled)
        assert await accepted.receive_some() == b"half"
        with pytest.raises(trio.BrokenResourceError, match="alice"):
            await accepted.receive_some()


@pytest.mark.parametrize("resume", [False, True], ids=["ordinary", "resumable"])
async def test_a_cancelled_send_breaks_the_stream(router, resume):
    async with two_nodes() as (alice, listener):
        dialled, accepted = await stream_pair(alice, listener, resume=resume)
        with trio.move_on_after(0.3):
            await dialled.send_all(bytes(200_000_000))
        with pytest.raises(trio.BrokenResourceError, match="cancelled"):
            await dialled.send_all(b"more")
        await dialled.aclose()
        with pytest.raises(trio.BrokenResourceError):
            await read_to_end(accepted)


async def test_serve_listeners_ends_streams_cleanly_when_a_handler_returns(router, method):
    async def echo(stream):
        async for data in stream:
            await stream.send_all(data)

    async with two_nodes(method) as (alice, listener), trio.open_nursery() as nursery:
        await nursery.start(trio.serve_listeners, echo, [listener])
        stream = await alice.connect("bob", 80)
        await stream.send_all(b"hello")
        await stream.send_eof()
        assert await read_to_end(stream) == b"hello"

        interrupted = await alice.connect("bob", 80)
        await interrupted.send_all(b"x")
        await interrupted.receive_some()
        nursery.cancel_scope.cancel()
        with trio.CancelScope(shield=True), pytest.raises(trio.BrokenResourceError):
            await interrupted.receive_some()


@pytest.mark.parametrize("method", ["direct", "reverse", "splice"])
async def test_a_bare_stream_is_the_tcp_connection_itself(router, method):
    async with two_nodes(method, encrypt=False) as (alice, listener):
        await exchange(*await stream_pair(alice, listener, encrypt=False), PAYLOAD)
        dialled, accepted = await stream_pair(alice, listener, encrypt=False)
        await dialled.send_all(b"in the clear")
        with accepted.detach().sock as sock:
            await trio.lowlevel.wait_readable(sock)
            assert sock.recv(100) == b"in the clear"


@pytest.mark.parametrize("listening", [True, False])
async def test_both_ends_must_agree_on_encryption(router, listening):
    async with two_nodes(encrypt=listening) as (alice, _):
        with pytest.raises(ConnectionRefusedError, match="both ends must agree"):
            await alice.connect("bob", 80, encrypt=not listening)


async def test_a_bare_stream_is_never_relayed(router):
    async with two_nodes("relay", encrypt=False) as (alice, _):
        with pytest.raises(ValueError, match="neither relayed nor resumed"):
            await alice.connect("bob", 80, encrypt=False)
