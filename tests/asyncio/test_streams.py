"""Streams and servers. Tests that take `network` run on asyncio's own too, as the oracle."""

import asyncio
import errno
import gc
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import partial
from types import SimpleNamespace

import pytest

import gridnet
from tests.background.fixtures import PAYLOAD, same, under_asyncio, until

pytestmark = pytest.mark.usefixtures("grid")

GRID = SimpleNamespace(
    host="bob", serve=gridnet.asyncio.start_server, connect=gridnet.asyncio.open_connection
)
NETWORKS = {
    "kernel": SimpleNamespace(host="127.0.0.1", serve=asyncio.start_server, connect=asyncio.open_connection),
    "grid": GRID,
    "clear": SimpleNamespace(
        host="bob", serve=partial(GRID.serve, encrypt=False), connect=partial(GRID.connect, encrypt=False)
    ),
}


@pytest.fixture(params=NETWORKS)
def network(request):
    return NETWORKS[request.param]


@asynccontextmanager
async def pair(network, **options):
    """Yield a reader and a writer for each end."""
    accepted = asyncio.Queue()
    async with await network.serve(lambda *streams: accepted.put_nowait(streams), network.host, 0) as server:
        one = await network.connect(*server.sockets[0].getsockname(), **options)
        other = await accepted.get()
        try:
            yield *one, *other
        finally:
            for _, writer in one, other:
                if not writer.is_closing():
                    writer.transport.abort()


@under_asyncio
async def test_every_method_carries_both_ways_at_once(only):
    async with pair(GRID, local_addr=("alice", 0)) as (reader, writer, far_reader, far_writer):
        for each, data in (writer, PAYLOAD), (far_writer, PAYLOAD[::-1]):
            assert each.get_extra_info("path").method == only
            each.write(data)
            each.write_eof()
        assert same(await asyncio.gather(far_reader.read(), reader.read()), [PAYLOAD, PAYLOAD[::-1]])
        assert isinstance(reader, asyncio.StreamReader) and isinstance(writer, asyncio.StreamWriter)
        assert far_writer.get_extra_info("peername")[0] == "alice"


@under_asyncio
async def test_half_close(network):
    async with pair(network) as (reader, writer, far_reader, far_writer):
        writer.writelines([b"one\n", bytearray(b"two"), b""])
        writer.write_eof()
        with pytest.raises(RuntimeError):
            writer.write(b"more")
        assert [line async for line in far_reader] == [b"one\n", b"two"]
        far_writer.write(b"answer")
        far_writer.close()
        await far_writer.wait_closed()
        assert await reader.read() == b"answer"
        assert writer.get_extra_info("peername") == far_writer.get_extra_info("sockname")


@under_asyncio
async def test_a_slow_reader_holds_the_writer_back(network):
    async with pair(network) as (_, writer, far_reader, _):
        with pytest.raises(TimeoutError):
            for count in range(1, 40):  # noqa: B007
                writer.write(PAYLOAD)
                await asyncio.wait_for(writer.drain(), 0.3)
        assert writer.transport.get_write_buffer_size() <= 2 * len(PAYLOAD)
        reading = asyncio.create_task(far_reader.read())
        await writer.drain()
        writer.close()
        assert same(await reading, PAYLOAD * count)


@under_asyncio
async def test_close_delivers_the_backlog_as_it_was_written(network):
    async with pair(network) as (_, writer, far_reader, _):
        reused = bytearray(PAYLOAD * 8)
        writer.write(bytes(reused) if network.host != "bob" else reused)  # asyncio 3.12 keeps no copy
        reused.clear()
        for number in range(5000):
            writer.write(b"%d," % number)
        writer.close()
        expected = PAYLOAD * 8 + b"".join(b"%d," % number for number in range(5000))
        assert same(await far_reader.read(), expected)
        await writer.wait_closed()


@under_asyncio
async def test_a_cancelled_read_loses_nothing(network):
    async with pair(network) as (reader, _, _, far_writer):
        far_writer.write(b"half")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(reader.readexactly(8), 0.05)
        far_writer.write(b"more")
        assert await reader.readexactly(8) == b"halfmore"


@under_asyncio
async def test_the_limit_holds(network):
    async with pair(network, limit=10) as (reader, _, _, far_writer):
        far_writer.write(bytes(11) + b"\n")
        with pytest.raises(asyncio.LimitOverrunError):
            await reader.readuntil()


@under_asyncio
async def test_writing_to_a_closed_stream_fails(network):
    async with pair(network) as (_, writer, _, far_writer):
        far_writer.close()
        with pytest.raises(ConnectionError):
            for _ in range(100):
                writer.write(PAYLOAD)
                await writer.drain()


@pytest.mark.parametrize("network", ["grid", "clear"], indirect=True)
@under_asyncio
async def test_an_abort_is_no_clean_end(network):
    async with pair(network) as (reader, _, _, far_writer):
        far_writer.transport.abort()
        with pytest.raises(ConnectionResetError):
            await reader.read()


@under_asyncio
async def test_tls_on_top(network, tls):
    async with pair(network) as (reader, writer, _, far_writer):
        await asyncio.gather(
            writer.start_tls(tls.client, server_hostname="bob.grid"), far_writer.start_tls(tls.server)
        )
        far_writer.write(PAYLOAD)
        far_writer.close()
        assert same(await reader.read(), PAYLOAD)


@under_asyncio
async def test_a_server_from_start_to_end(network):
    async def double(reader, writer):
        writer.write(await reader.read() * 2)
        writer.close()

    async def ask(number):
        reader, writer = await network.connect(*address)
        writer.write(b"%d" % number)
        writer.write_eof()
        answer = await reader.read()
        writer.close()
        return answer

    neighbour, server = [await network.serve(double, network.host, 0) for _ in range(2)]
    address, serving = server.sockets[0].getsockname(), asyncio.create_task(server.serve_forever())
    assert await asyncio.gather(*map(ask, range(90))) == [b"%d" % number * 2 for number in range(90)]
    with pytest.raises(OSError) as raised:
        await network.serve(double, *address)
    assert raised.value.errno == errno.EADDRINUSE
    serving.cancel()
    await asyncio.wait([serving])
    assert not server.is_serving() and not server.sockets
    with pytest.raises(ConnectionRefusedError):
        await ask(0)
    neighbour.close()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_forgotten_server_lasts_as_long_as_its_loop(network):
    async def serve(port):
        address = (
            (await network.serve(lambda _, writer: writer.close(), network.host, port))
            .sockets[0]
            .getsockname()
        )
        gc.collect()
        reader, writer = await network.connect(*address)
        assert await reader.read() == b""
        writer.close()
        return address[1]

    port = asyncio.run(serve(0))
    gc.collect()
    assert asyncio.run(serve(port)) == port


@under_asyncio
async def test_a_cancelled_connect_leaves_nothing_open():
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.setblocking(False)
        connecting = asyncio.create_task(
            GRID.connect(f"bob:80@127.0.0.1:{mute.getsockname()[1]}", routers=[])
        )
        with (await loop.sock_accept(mute))[0] as dialled:
            connecting.cancel()
            while await loop.sock_recv(dialled, 1000):
                pass
        await until(connecting.done)
        assert connecting.cancelled()


@pytest.mark.parametrize("ending", ["writer.close()", "kept.append(writer)", "pass"])
@under_asyncio
async def test_what_was_written_outlives_the_loop_and_the_process(ending):
    script = f"""if True:
        import asyncio, gridnet
        kept = []
        async def main():
            _, writer = await gridnet.asyncio.open_connection("bob", 80)
            writer.write(b"x" * 30_000_000)
            {ending}
        asyncio.run(main())
    """
    accepted = asyncio.Queue()
    async with await GRID.serve(lambda *streams: accepted.put_nowait(streams), "bob", 80):
        with subprocess.Popen([sys.executable, "-c", script]) as process:
            reader, writer = await accepted.get()
            assert len(await reader.read()) == 30_000_000
            writer.close()
    assert process.returncode == 0
