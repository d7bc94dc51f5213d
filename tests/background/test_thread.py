"""The thread and the nodes that all ways in share."""

import asyncio
import os
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
import trio

import gridnet
from gridnet import background
from gridnet.socket import create_connection, create_server
from tests.background.fixtures import PATIENCE
from tests.grid import wait_until


@pytest.mark.parametrize("module", ["gridnet", "gridnet.socket", "gridnet.asyncio"])
def test_importing_loads_nothing_heavy_and_starts_nothing(module):
    script = f"""if True:
        import os, sys, threading
        descriptors = os.listdir("/dev/fd")
        import {module}
        assert threading.active_count() == 1 and os.listdir("/dev/fd") == descriptors
        print(*sys.modules)
    """
    loaded = set(
        subprocess.run(
            [sys.executable, "-c", script], check=True, capture_output=True, text=True
        ).stdout.split()
    )
    assert module in loaded
    assert not loaded & {
        "gridnet.cli",
        "gridnet.dask",
        "typer",
        "rich",
        "numba",
        "numpy",
        "dask",
        "distributed",
    }


def test_blocking_and_asyncio_code_share_one_thread_and_one_name(grid):
    async def main():
        async with await gridnet.asyncio.start_server(lambda _, writer: writer.close(), "bob", 81):
            with create_connection(("bob", 81)) as sock:
                return await asyncio.to_thread(sock.recv, 1)

    with create_server(("bob", 80)):
        assert asyncio.run(main()) == b""
        assert sum(thread.name.startswith("gridnet") for thread in threading.enumerate()) == 1


async def test_a_name_is_free_once_its_last_socket_is_closed(grid):
    with create_server(("bob", 80)), pytest.raises(gridnet.errors.NameInUseError):
        async with gridnet.open_factory("bob"):
            pass
    with trio.fail_after(PATIENCE):
        while True:
            with suppress(gridnet.errors.NameInUseError):
                async with gridnet.open_factory("bob"):
                    break


def test_connections_leave_no_descriptors_behind(grid):
    def converse(server, by_descriptor):
        with create_connection(("bob", 80)) as one, server.accept()[0] as other:
            if by_descriptor:
                one.fileno()
            one.sendall(b"x")
            assert other.recv(1) == b"x"

    with create_server(("bob", 80)) as server:
        converse(server, True)
        before = len(os.listdir("/dev/fd"))  # noqa: PTH208
        for number in range(100):
            converse(server, number % 2)
        wait_until(lambda: len(os.listdir("/dev/fd")) <= before + 5)  # noqa: PTH208


def test_the_grid_can_be_left_and_joined_again(grid):
    with create_server(("bob", 80)), create_connection(("bob", 80)) as sock:
        background.stop()
        with pytest.raises(OSError):
            sock.sendall(b"x")
    with create_server(("bob", 80)), create_connection(("bob", 80)) as sock:
        assert sock.getpeername() == ("bob", 80)
