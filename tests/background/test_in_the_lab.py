"""Every way in, through real firewalls and NATs."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import gridnet
from gridnet import Method
from gridnet.lab import caller
from tests.background.fixtures import EXAMPLES, PATIENCE, two_sites


def test_the_examples(lab, method, tmp_path):
    laptop, server, _ = two_sites(lab, method)
    (tmp_path / "notes.txt").write_text("from afar\n")
    for example, argument, expected in [
        ("blocking.py", "hello", f"HELLO by {method}\n"),
        ("asyncio_streams.py", "hello", f"HELLO by {method}\n"),
        ("patched.py", "notes.txt", "from afar\n"),
    ]:
        command = [sys.executable, EXAMPLES / example]
        with server.popen([*command, "serve"], stdout=subprocess.PIPE, cwd=tmp_path) as serving:
            try:
                assert serving.stdout.readline() == b"listening\n"
                assert laptop.run([*command, argument]).stdout == expected
            finally:
                serving.kill()


def hold_connections():
    with gridnet.socket.create_server(("bob", 80)):
        caller.send("listening")
        caller.receive()


def read_in_every_way():
    """Return how each read ends: on a plain socket, on a bare descriptor, and under asyncio."""

    async def read():
        reader, _writer = await gridnet.asyncio.open_connection("bob", 80)
        caller.send("reading")
        return await reader.read()

    direct, pumped = (gridnet.socket.create_connection(("bob", 80)) for _ in range(2))
    with ThreadPoolExecutor() as threads, os.fdopen(pumped.detach(), "rb") as file:
        reads = [
            threads.submit(direct.recv, 1),
            threads.submit(file.read),
            threads.submit(asyncio.run, read()),
        ]
        return [each.exception() or each.result() for each in reads]


@pytest.mark.parametrize("method", [Method.DIRECT, Method.RELAY], ids=str)
def test_a_cut_path_raises(lab, method, home):
    (home / "config.toml").write_text("[timeouts]\ndead_path = 4\n")
    laptop, server, _ = two_sites(lab, method)
    serving = server.start(hold_connections)
    serving.receive()
    reading = laptop.start(read_in_every_way)
    reading.receive()
    server.link.cut()
    endings = reading.result(PATIENCE)
    assert len(endings) == 3 and all(isinstance(ending, ConnectionResetError) for ending in endings), endings
