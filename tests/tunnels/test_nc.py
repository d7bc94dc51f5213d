import os
import pty
import random
import signal
import socket
import subprocess
from contextlib import asynccontextmanager

import pytest
import trio

import gridnet
from tests.support import GRIDNET, read_to_end

PAYLOAD = random.Random(2).randbytes(3_000_000)
NC = [*GRIDNET, "nc", "bob.grid", "80"]


@asynccontextmanager
async def open_nc(stdin=subprocess.PIPE, stdout=subprocess.PIPE):
    """Yield the process, and the stream at its other end."""
    async with gridnet.open_factory("bob") as bob, await bob.listen(80) as listener:
        process = await trio.lowlevel.open_process(NC, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE)
        try:
            with trio.fail_after(60):
                yield process, await listener.accept()
        finally:
            process.kill()
            await process.wait()


async def test_from_a_file_to_a_file(router, tmp_path):
    (tmp_path / "in").write_bytes(PAYLOAD)
    with (tmp_path / "in").open() as source, (tmp_path / "out").open("w") as sink:
        async with open_nc(source, sink) as (nc, stream):
            await stream.send_all((await read_to_end(stream))[::-1])
            await stream.aclose()
            assert await nc.wait() == 0
    assert (tmp_path / "out").read_bytes() == PAYLOAD[::-1]


async def test_input_still_flows_after_the_output_has_ended(router):
    async with open_nc() as (nc, stream):
        await stream.send_eof()
        assert await read_to_end(nc.stdout) == b""
        await nc.stdin.send_all(b"late")
        await nc.stdin.aclose()
        assert await read_to_end(stream) == b"late"
        assert await nc.wait() == 0


async def test_one_non_blocking_socket_as_input_and_output(router):
    ours, its = trio.socket.socketpair(socket.AF_UNIX)
    with ours, its:
        async with open_nc(its, its) as (nc, stream):
            await stream.send_all(PAYLOAD)
            await stream.send_eof()
            assert await read_to_end(trio.SocketStream(ours)) == PAYLOAD
            await ours.send(b"thanks")
            ours.shutdown(socket.SHUT_WR)
            assert await read_to_end(stream) == b"thanks"
            assert await nc.wait() == 0


async def test_at_a_terminal_it_ends_with_the_other_end(router):
    keyboard, terminal = pty.openpty()
    async with open_nc(terminal) as (nc, stream):
        await stream.send_eof()
        assert await nc.wait() == 0
    os.close(keyboard)
    os.close(terminal)


async def test_a_broken_stream_is_a_failure(router):
    async with open_nc() as (nc, stream):
        await stream.send_all(b"half")
        stream.close(clean=False)
        assert await read_to_end(nc.stdout) == b"half"
        assert await nc.wait() == 1
        assert (await read_to_end(nc.stderr)).startswith(b"gridnet: the connection to bob is broken")


async def test_input_that_never_arrives_is_a_failure(router):
    async with open_nc() as (nc, stream):
        await stream.aclose()
        assert await read_to_end(nc.stdout) == b""
        await trio.sleep(0.5)
        await nc.stdin.send_all(b"too late")
        await nc.stdin.aclose()
        assert await nc.wait() == 1


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGINT], ids=lambda how: how.name)
async def test_a_signal_is_a_failure_at_both_ends(router, how):
    async with open_nc() as (nc, stream):
        await nc.stdin.send_all(b"!")
        assert await stream.receive_some() == b"!"
        nc.send_signal(how)
        with pytest.raises(trio.BrokenResourceError):
            await stream.receive_some()
        assert await nc.wait() == 128 + how


async def test_an_unknown_node_is_named(router):
    done = await trio.run_process(NC, capture_stderr=True, check=False)
    assert done.returncode == 1
    assert b"bob" in done.stderr and b"Traceback" not in done.stderr
