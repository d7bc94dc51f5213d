import pytest
import trio

from gridnet.tunnels import socks
from tests.support import exchange, read_to_end
from tests.tunnels.helpers import open_tunnel, read_until_reset

HELLO, WELCOME = b"\5\1\0", b"\5\0"


def request(name, port=80, command=1):
    return bytes([5, command, 0, 3, len(name)]) + name + port.to_bytes(2)


def reply(code):
    return bytes([5, code, 0, 1]) + bytes(6)


async def test_a_request_in_dribbles_then_data_both_ways(router, method):
    async with (
        open_tunnel(method, socks=True) as (proxy, service),
        await trio.open_tcp_stream(*proxy) as client,
    ):
        for byte in HELLO + request(b"BOB.grid"):
            await client.send_all(bytes([byte]))
            await trio.sleep(0.001)
        answers = b""
        while len(answers) < 12:
            answers += await client.receive_some()
        assert answers == WELCOME + reply(0)
        async with await service.accept() as server:
            await exchange(client, server, bytes(range(256)) * 4000)


async def test_data_right_behind_the_request_is_kept(router):
    async with open_tunnel(socks=True) as (proxy, service), await trio.open_tcp_stream(*proxy) as client:
        await client.send_all(HELLO + request(b"bob") + b"early")
        await client.send_eof()
        async with await service.accept() as server:
            assert await read_to_end(server) == b"early"


@pytest.mark.parametrize(
    ("sent", "answer", "logged"),
    [
        (HELLO + request(b"bob", 81), WELCOME + reply(5), "no listener on port 81"),
        (HELLO + request(b"nobody"), WELCOME + reply(4), "nobody"),
        (HELLO + request(b"a\nb\xff"), WELCOME + reply(4), "not a usable name"),
        (HELLO + request(b""), WELCOME + reply(4), "not a usable name"),
        (HELLO + request(b"bob", command=3), WELCOME + reply(7), "CONNECT"),
        (b"\5\1\2", b"\5\xff", "no user name"),
        (b"G", b"\5\xff", "doesn't speak SOCKS5"),
    ],
    ids=["closed port", "unknown name", "bad name", "no name", "UDP", "password", "HTTP"],
)
async def test_refusals(router, caplog, sent, answer, logged):
    async with open_tunnel(socks=True) as (proxy, _), await trio.open_tcp_stream(*proxy) as client:
        await client.send_all(sent)
        assert await read_to_end(client) == answer
    assert logged in caplog.text


async def test_nothing_outside_the_grid_is_reached(router):
    async with open_tunnel(socks=True) as (proxy, service):
        port = service.socket.getsockname()[1]
        for asked, code in [
            (b"\5\1\0\1\x7f\0\0\1" + port.to_bytes(2), 8),
            (b"\5\1\0\4" + (1).to_bytes(16) + port.to_bytes(2), 8),
            (request(b"127.0.0.1", port), 4),
            (request(b"localhost", port), 4),
        ]:
            async with await trio.open_tcp_stream(*proxy) as client:
                await client.send_all(HELLO + asked)
                assert await read_to_end(client) == WELCOME + reply(code)
        assert not service.socket.is_readable()


async def test_a_client_that_dawdles_is_dropped(router, monkeypatch):
    monkeypatch.setattr(socks, "REQUEST_SECONDS", 0.1)
    async with open_tunnel(socks=True) as (proxy, _), await trio.open_tcp_stream(*proxy) as client:
        await client.send_all(b"\5")
        assert await read_until_reset(client) == b""
