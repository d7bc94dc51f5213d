"""Streams that end, or nodes that are replaced, at awkward moments."""

from contextlib import suppress

import msgspec
import pytest
import trio

import gridnet
from gridnet.connect import resumable
from gridnet.tasks import open_service_nursery
from gridnet_router import open_router
from tests.sshd import open_sshd
from tests.support import eventually, read_to_end, stream_pair, two_nodes


@pytest.mark.parametrize("resume", [False, True], ids=["ordinary", "resumable"])
async def test_closing_in_the_middle_of_a_send_is_never_a_clean_end(router, resume):
    async def send(stream):
        with suppress(trio.ClosedResourceError):
            await stream.send_all(bytes(40 * 2**20))

    async def close_after(stream, steps):
        for _ in range(steps):
            await trio.lowlevel.checkpoint()
        await stream.aclose()

    async with two_nodes() as (alice, listener):
        for steps in range(6, 18):
            dialled, accepted = await stream_pair(alice, listener, resume=resume)
            async with accepted, trio.open_nursery() as nursery:
                nursery.start_soon(send, dialled)
                nursery.start_soon(close_after, dialled, steps)
                with suppress(trio.BrokenResourceError):
                    assert len(await read_to_end(accepted)) == 40 * 2**20


async def read_slowly(stream, *, answering=False):
    size = 0
    async for data in stream:
        size += len(data)
        await trio.sleep(0.02)
        if answering:
            with suppress(trio.BrokenResourceError):
                await stream.send_all(b"got it")
    return size


async def send_and_leave(size, routers):
    async with gridnet.open_factory(routers=routers, methods="relay") as alice:
        stream = await alice.connect("bob", 80)
        await stream.send_all(bytes(size))


async def test_a_relay_delivers_to_a_slow_reader_that_answers_a_sender_who_has_left(router):
    async with gridnet.open_factory("bob") as bob, trio.open_nursery() as nursery:
        listener = await bob.listen(80)
        nursery.start_soon(send_and_leave, 20_000_000, router.address)
        assert await read_slowly(await listener.accept(), answering=True) == 20_000_000


async def test_leaving_waits_for_what_is_still_inside_ssh(router, tmp_path, monkeypatch):
    with open_sshd(tmp_path) as sshd:
        monkeypatch.setenv("PATH", sshd.path)
        async with gridnet.open_factory("bob") as bob, trio.open_nursery() as nursery:
            listener = await bob.listen(80)
            nursery.start_soon(send_and_leave, 30_000_000, f"{sshd.url}/{router.endpoints[0].port}")
            assert await read_slowly(await listener.accept()) == 30_000_000


async def test_a_closed_resumable_stream_waits_out_a_long_outage(router, monkeypatch):
    monkeypatch.setattr(resumable, "LINGER", 0.2)
    async with two_nodes("relay") as (alice, listener):
        dialled, accepted = await stream_pair(alice, listener, resume=True)
        await eventually(lambda: accepted._carrier)
        with monkeypatch.context() as outage:
            outage.setattr(
                router._relays, "_policy", msgspec.structs.replace(router.settings.router, relay=False)
            )
            dialled._carrying.cancel()
            await eventually(lambda: not accepted.carried)
            await accepted.send_all(b"reply")
            await accepted.aclose()
            await trio.sleep(0.6)
        assert await read_to_end(dialled) == b"reply"


async def test_a_node_that_has_lost_its_name_sends_callers_on(router):
    async with (
        open_router("island", listen="127.0.0.1:0") as island,
        gridnet.open_factory("bob", routers=router.address) as older,
        gridnet.open_factory("bob", routers=island.address) as younger,
        gridnet.open_factory(routers=island.address) as alice,
        open_service_nursery() as nursery,
    ):
        await stream_pair(alice, await younger.listen(80))
        nursery.start_soon(island.keep_linked, router.address)
        await younger.wait_name_lost()
        listener = await older.listen(80)
        dialled = await alice.connect("bob", 80)
        assert dialled.path.remote.port == listener.address.endpoints[0].port


async def test_lost_signals_do_not_hold_up_the_relay(router, home, monkeypatch):
    (home / "config.toml").write_text("[timeouts]\nreverse = 3600\nsplice = 3600\n")
    monkeypatch.setattr(router._switch, "_route", lambda signal: None)
    async with two_nodes("reverse,splice,relay") as (alice, listener):
        assert (await stream_pair(alice, listener))[0].path.method == "relay"


async def test_a_cancelled_factory_tells_its_resumable_streams_without_waiting_for_a_heartbeat(
    router, monkeypatch
):
    monkeypatch.setattr(resumable, "HEARTBEAT_SECONDS", 3600)
    async with gridnet.open_factory("bob") as bob:
        listener = await bob.listen()
        with trio.CancelScope() as scope:
            async with gridnet.open_factory() as alice:
                dialled, accepted = await stream_pair(alice, listener, resume=True)
                await dialled.send_all(b"?")
                assert await accepted.receive_some() == b"?"
                await accepted.send_all(b"!")  # with the acknowledgement that every carrier starts with
                assert await dialled.receive_some() == b"!"
                await dialled.send_all(b"last")
                scope.cancel()
                await trio.lowlevel.checkpoint()
        assert await accepted.receive_some() == b"last"
        with trio.fail_after(20), pytest.raises(trio.BrokenResourceError, match="has closed it"):
            await accepted.receive_some()
