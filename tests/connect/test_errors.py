"""Each mistake fails at once, with its own message. The timeouts here are far longer than a test may take."""

import errno
import socket

import pytest
import trio

import gridnet
from gridnet import errors, keys
from gridnet.wire import preamble
from gridnet_router import open_router
from tests.support import stream_pair, two_nodes


@pytest.fixture(autouse=True)
def endless_timeouts(home):
    names = "connect", "direct", "reverse", "splice", "relay", "attach"
    (home / "config.toml").write_text("[timeouts]\n" + "".join(f"{name} = 3600\n" for name in names))


@pytest.fixture
def move_to_another_grid(tmp_path, monkeypatch):
    def move():
        keys.create_key(tmp_path / "other")
        monkeypatch.setenv("GRIDNET_HOME", str(tmp_path / "other"))

    return move


async def test_an_unknown_name(router):
    async with gridnet.open_factory() as factory:
        with pytest.raises(errors.UnknownNameError, match="no node is named 'nobody'"):
            await factory.connect("Nobody", 80)


async def test_a_closed_port(router, method):
    async with two_nodes(method) as (alice, _):
        with pytest.raises(ConnectionRefusedError, match="bob has no listener on port 81") as failure:
            await alice.connect("bob", 81)
    assert isinstance(failure.value, gridnet.ConnectError) and failure.value.errno == errno.ECONNREFUSED


async def test_a_name_in_use_here_or_at_another_router(router):
    async with (
        gridnet.open_factory("bob"),
        open_router("far", listen="127.0.0.1:0", peers=[router.address]) as far,
    ):
        for address in router.address, far.address:
            with pytest.raises(errors.NameInUseError, match="'bob' is in use by a live node"):
                async with gridnet.open_factory("BOB", routers=address):
                    pass


async def test_a_restarted_node_gets_its_name_and_its_callers_back(router, method):
    async with gridnet.open_factory("alice", methods=[method]) as alice:
        for _ in range(3):
            async with gridnet.open_factory("bob") as bob:
                _, accepted = await stream_pair(alice, await bob.listen(80))
                assert accepted.peer == "alice"


async def test_a_wrong_key_at_a_router(router, move_to_another_grid):
    move_to_another_grid()
    with pytest.raises(errors.WrongKeyError, match="different grid keys: copy the file 'key'"):
        async with gridnet.open_factory(routers=router.address):
            pass


async def test_a_wrong_key_at_a_node(move_to_another_grid):
    async with gridnet.open_factory("bob") as bob:
        listener = await bob.listen(80)
        move_to_another_grid()
        async with gridnet.open_factory() as stranger:
            with pytest.raises(errors.WrongKeyError, match="different grid keys") as failure:
                await stranger.connect(str(listener.address))
    assert gridnet.Outcome.WRONG_KEY in {attempt.outcome for attempt in failure.value.attempts}


async def test_a_wrong_node():
    async with two_nodes() as (alice, listener):
        with pytest.raises(errors.WrongNodeError, match="is bob, not carol"):
            await alice.connect(str(listener.address).replace("bob", "carol"))


async def test_another_protocol_version(router):
    async with await trio.open_tcp_stream(*router.endpoints[0]) as stream:
        await stream.send_all(preamble.Preamble(preamble.Suite.ROUTER, bytes(16), version=2).encode())
        answer = await stream.receive_some()
    assert preamble.decode_answer(answer[: preamble.ANSWER_SIZE])[0] == preamble.Status.WRONG_VERSION

    async def answer_as_a_later_release(stream):
        await stream.receive_some()
        await stream.send_all(preamble.MAGIC + bytes([2]) + answer[8:])

    async with trio.open_nursery() as nursery:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        await nursery.start(trio.serve_listeners, answer_as_a_later_release, listeners)
        with pytest.raises(errors.VersionError, match="version 2 and this end 1: install the same release"):
            async with gridnet.open_factory(routers=f"127.0.0.1:{listeners[0].socket.getsockname()[1]}"):
                pass
        nursery.cancel_scope.cancel()


async def test_a_name_needs_a_router_and_an_address_does_not():
    async with two_nodes() as (alice, listener):
        with pytest.raises(errors.NoRouterError, match="start one with 'gridnet router'"):
            await alice.connect("bob", 80)
        assert (await alice.connect(str(listener.address))).peer == "bob"


async def test_joining_without_the_key(home):
    with pytest.raises(errors.SettingsError, match="copy the file 'key'"):
        async with gridnet.open_factory(routers="127.0.0.1:1"):
            pass
    assert not (home / "key").exists()


async def test_a_used_up_port_range():
    with (
        socket.create_server(("", 0)) as occupant,
        pytest.raises(OSError, match=r"used up.*GRIDNET_TCP_PORTS"),
    ):
        async with gridnet.open_factory(tcp_ports=str(occupant.getsockname()[1])):
            pass


async def test_a_virtual_port_in_use():
    async with gridnet.open_factory() as factory:
        listener = await factory.listen(80)
        with pytest.raises(OSError, match="already listens on port 80"):
            await factory.listen(80)
        await listener.aclose()
        await factory.listen(80)


async def test_the_users_own_exception_is_not_wrapped(router):
    with pytest.raises(KeyError):
        async with two_nodes() as (alice, listener):
            await stream_pair(alice, listener)
            raise KeyError
