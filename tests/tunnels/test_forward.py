import os
import random
import signal
import socket
import struct

import pytest
import trio

import gridnet
from gridnet import tunnels
from gridnet.address import Address, Endpoint
from gridnet.connect.carrier import Carrier
from gridnet.errors import PortInUseError, SettingsError
from gridnet.tasks import open_service_nursery
from gridnet.tunnels.targets import parse_local, parse_services, parse_target
from tests.support import exchange, read_to_end
from tests.tunnels.helpers import ANY_PORT, open_service, open_tunnel, read_until_reset

PAYLOAD = random.Random(1).randbytes(3_000_000)


async def reset(stream):
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    await stream.aclose()


async def test_data_passes_both_ways_at_once(router, method):
    async with open_tunnel(method) as (local, service):
        async with await trio.open_tcp_stream(*local) as client, await service.accept() as server:
            await exchange(client, server, PAYLOAD * 8)  # more than the replay buffer holds


@pytest.mark.parametrize("order", [1, -1], ids=["client first", "server first"])
async def test_half_close_passes_through(router, order):
    async with open_tunnel() as (local, service):
        async with await trio.open_tcp_stream(*local) as client, await service.accept() as server:
            first, second = [client, server][::order]
            await first.send_all(b"question")
            await first.send_eof()
            assert await read_to_end(second) == b"question"
            await second.send_all(b"answer")
            await second.aclose()
            assert await read_to_end(first) == b"answer"


@pytest.mark.parametrize("order", [1, -1], ids=["by the client", "by the server"])
async def test_a_reset_passes_through_after_the_data(router, order):
    async with open_tunnel() as (local, service):
        async with await trio.open_tcp_stream(*local) as client, await service.accept() as server:
            quitter, other = [client, server][::order]
            await quitter.send_all(b"last words")
            await reset(quitter)
            assert await read_until_reset(other) == b"last words"


async def test_a_reset_that_the_sending_half_meets_first_is_no_clean_end(router):
    async def flood(stream):
        with pytest.raises(trio.BrokenResourceError):
            while True:
                await stream.send_all(PAYLOAD)

    async with gridnet.open_factory("bob") as bob, open_service_nursery() as nursery:
        listener = await bob.listen(80)
        local = await nursery.start(tunnels.forward, bob, ANY_PORT, Address("bob", 80))
        for _ in range(10):
            client, server = await trio.open_tcp_stream(*local), await listener.accept()
            async with server, trio.open_nursery() as flooding:
                flooding.start_soon(flood, server)
                await client.receive_some()
                await reset(client)
                assert await read_until_reset(server) == b""


async def test_a_client_that_only_sends_learns_that_the_server_has_gone(router):
    async with open_tunnel() as (local, service), await trio.open_tcp_stream(*local) as client:
        await (await service.accept()).aclose()
        with trio.fail_after(30), pytest.raises(trio.BrokenResourceError):
            while True:
                await client.send_all(PAYLOAD)


async def test_a_service_that_is_down_resets_the_client_and_is_logged(router, caplog):
    async with open_tunnel() as (local, service):
        await service.aclose()
        async with await trio.open_tcp_stream(*local) as client:
            assert await read_until_reset(client) == b""
    assert "is the service running?" in caplog.text


async def test_a_node_may_come_after_its_forward(router, caplog):
    async with gridnet.open_factory() as alice, open_service_nursery() as nursery:
        local = await nursery.start(tunnels.forward, alice, ANY_PORT, Address("bob", 80))
        async with await trio.open_tcp_stream(*local) as client:
            assert await read_until_reset(client) == b""
        assert "bob" in caplog.text
        async with gridnet.open_factory("bob") as bob, await bob.listen(80) as listener:
            async with await trio.open_tcp_stream(*local) as client:
                await exchange(client, await listener.accept(), b"at last")


async def test_an_ordinary_stream_reaches_an_exposed_service(router):
    async with open_tunnel() as (_, service), gridnet.open_factory() as carol:
        stream = await carol.connect("bob", 80)
        async with await service.accept() as server:
            await exchange(stream, server, PAYLOAD)


async def test_connections_leave_no_descriptors_behind(router):
    async def visit():
        async with await trio.open_tcp_stream(*local) as client, await service.accept() as server:
            await exchange(client, server, b"hello")

    async with open_tunnel() as (local, service):
        await visit()
        before = len(os.listdir("/dev/fd"))  # noqa: PTH208
        for _ in range(50):
            await visit()
        with trio.fail_after(20):
            while len(os.listdir("/dev/fd")) > before:  # noqa: PTH208
                await trio.sleep(0.05)


@pytest.mark.parametrize("victim", ["forward", "expose"])
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
async def test_stopping_either_process_resets_both_programs(home, start, victim, how):
    (home / "config.toml").write_text("[timeouts]\nresume = 3\n")
    async with open_service() as (service, endpoint):
        expose = start("expose", "Bob", f"80={endpoint.port}")
        forward = start("forward", 0, expose.banner.split()[-1])  # a whole address needs no router
        local = Endpoint.parse(forward.banner.split()[1])
        async with await trio.open_tcp_stream(*local) as client, await service.accept() as server:
            await server.send_all(b"!")
            assert await client.receive_some() == b"!"
            {"forward": forward, "expose": expose}[victim].send_signal(how)
            with trio.fail_after(30):
                assert await read_until_reset(client) == await read_until_reset(server) == b""


async def test_a_port_in_use_is_named(router):
    async with open_service() as (_, taken), gridnet.open_factory() as alice:
        with pytest.raises(PortInUseError, match=f"{taken.port} is in use"):
            await tunnels.forward(alice, taken, Address("bob", 80))


def test_what_users_write():
    assert parse_local(" 8080 ") == parse_local(":8080") == Endpoint("localhost", 8080)
    assert parse_local("[::1]:80") == Endpoint("::1", 80)
    assert parse_target("Bob.GRID:22") == Address("bob", 22)
    assert parse_services(["22", "db:5432", "80=8888", "22"]) == {
        22: Endpoint("localhost", 22),
        5432: Endpoint("db", 5432),
        80: Endpoint("localhost", 8888),
    }


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_local, "http", "not a port"),
        (parse_local, "70000", "not a port"),
        (parse_target, "bob", "write NODE:PORT"),
        (parse_target, "b b:80", "not a usable name"),
        (parse_services, ["0"], "can't be 0"),
        (parse_services, ["80", "web:80"], "two services want port 80"),
    ],
)
def test_mistakes_are_explained(parse, text, message):
    with pytest.raises(SettingsError, match=message):
        parse(text)


async def test_bulk_data_survives_cut_after_cut(router, method, monkeypatch):
    receive, chance, cuts = Carrier.receive, random.Random(4), []

    async def cut_now_and_then(carrier):
        if chance.random() < 0.3 and len(cuts) < 8:
            cuts.append(carrier)
            return False
        return await receive(carrier)

    async with open_tunnel(method) as (local, service):
        async with await trio.open_tcp_stream(*local) as client, await service.accept() as server:
            monkeypatch.setattr(Carrier, "receive", cut_now_and_then)
            await exchange(client, server, PAYLOAD * 8)
    assert len(cuts) == 8
