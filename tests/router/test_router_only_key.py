"""A host that has only the router key carries the grid's traffic, and can neither read it nor take part."""

import socket
import subprocess
from contextlib import AsyncExitStack
from unittest import mock

import pytest

import gridnet
from gridnet.address import Endpoint
from gridnet.errors import SettingsError
from gridnet.keys import Keys, load_keys
from gridnet.transport import handshake, sockets
from gridnet.wire.members import Advert, Envelopes, Hello, Nat, Welcome
from gridnet.wire.preamble import Suite
from gridnet_router import open_router
from gridnet_router.pump import Pumps
from tests.support import GRIDNET, exchange, stream_pair


@pytest.fixture
def lesser_home(home, tmp_path):
    folder = tmp_path / "lesser"
    folder.mkdir()
    subprocess.run([*GRIDNET, "key", "export-router", folder / "key"], check=True)
    return folder


@pytest.fixture
async def grid(lesser_home):
    async with AsyncExitStack() as stack:
        with mock.patch.dict("os.environ", GRIDNET_HOME=str(lesser_home)):
            router = await stack.enter_async_context(open_router("lesser", listen="127.0.0.1:0"))
        async with (
            gridnet.open_factory("alice", routers=router.address, methods="relay") as alice,
            gridnet.open_factory("bob", routers=router.address) as bob,
        ):
            yield router, alice, await bob.listen(80)


def guesses(lesser_home, purpose):
    secret = load_keys(lesser_home).router
    return secret, Keys(secret).derive(purpose)


async def test_it_relays_what_it_cannot_read(grid, monkeypatch):
    _, alice, listener = grid
    seen = bytearray()

    def peek_and_move(pumps, source, sink):
        seen.extend(source.recv(1_000_000, socket.MSG_PEEK))
        return move(pumps, source, sink)

    move = Pumps._move
    monkeypatch.setattr(Pumps, "_move", peek_and_move)
    await exchange(*await stream_pair(alice, listener), b"a secret " * 100)
    assert len(seen) > 1800 and b"secret" not in seen and b"alice" not in seen


async def test_it_cannot_be_a_node(lesser_home, monkeypatch):
    monkeypatch.setenv("GRIDNET_HOME", str(lesser_home))
    with pytest.raises(SettingsError, match="for a router only"):
        async with gridnet.open_factory():
            pass


async def test_it_cannot_pose_as_a_member_even_under_the_members_key_id(grid, lesser_home):
    _, alice, listener = grid
    for key in guesses(lesser_home, "connections"):
        forged = handshake.Credential(Suite.MEMBER, key)
        forged.prologue = alice.node.credential.prologue
        sock = await sockets.dial(listener.address.endpoints[0])
        with pytest.raises(ConnectionResetError):
            await handshake.initiate(sock, forged, Hello("alice", "bob", None, 80), Welcome)


async def test_it_cannot_steer_a_members_dialling(grid, lesser_home):
    router, alice, _ = grid
    bob, elsewhere = router._directory.named("bob"), Endpoint("127.0.0.1", 9)
    advert = Advert("bob", bob.place.instance, (elsewhere,), elsewhere, Nat.NONE, 0)
    forgeries = [Envelopes(key).seal(advert, b"advert") for key in guesses(lesser_home, "signals")]
    for bob.advert in *forgeries, router._directory.named("alice").advert:
        with pytest.raises(gridnet.ConnectError, match="a router passed on") as failure:
            await alice.connect("bob", 80)
        assert not failure.value.attempts
