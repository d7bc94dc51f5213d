"""Exit, fork, `multiprocessing` and Ctrl-C, in real processes."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from gridnet.transport.keeper import LINGER
from tests.background.fixtures import EXAMPLES, PATIENCE, PAYLOAD, read_all, same

on_the_grid = pytest.mark.parametrize("network", ["grid", "descriptor"], indirect=True)


@contextmanager
def running(program, network):
    """Yield the process, and this end of its connection."""
    server = network.listen()
    server.settimeout(PATIENCE)
    command = [
        sys.executable,
        "-m",
        "tests.socket.programs",
        program,
        network.kind,
        *map(str, server.getsockname()),
    ]
    with subprocess.Popen(
        command, cwd=EXAMPLES.parent, stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            yield process, network.accept(server)
            assert process.communicate(timeout=PATIENCE)[1] == b""
        finally:
            process.kill()


def check_all_arrives(program, network):
    with running(program, network) as (process, sock):
        received = bytearray()
        while data := sock.recv(2**18):
            received += data
            time.sleep(0.002)  # so that the sender ends with its buffers full
        assert same(received, PAYLOAD * 4)
        assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize("program", ["send", "carry_on_after_ctrl_c", "send_in_a_forked_child"])
def test_all_that_was_sent_arrives(network, program):
    check_all_arrives(program, network)


@pytest.mark.parametrize("network", ["kernel", "grid", "descriptor"], indirect=True)
@pytest.mark.parametrize(
    "program",
    [
        "send_and_close",
        "send_in_a_late_thread",
        "send_at_exit",
        "send_beside_a_waiting_thread",
        "send_in_a_spawned_child",
        "take_turns_with_a_forked_child",
        "take_turns_with_a_spawned_child",
        "ignore_a_child_that_exits",
        "accept_in_a_forked_child",
    ],
)
def test_however_the_program_is_built(network, program):
    check_all_arrives(program, network)


@pytest.mark.parametrize("network", ["descriptor"], indirect=True)
def test_exit_delivers_by_every_method(only, network):
    check_all_arrives("send", network)


def test_ctrl_c_does_not_wait_for_a_reader(network):
    with running("be_stuck", network) as (process, sock):
        sock.recv(1)
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait(LINGER / 2) == -signal.SIGINT


@on_the_grid
def test_a_killed_program_is_no_clean_end(network):
    with running("get_killed", network) as (_, sock):
        assert sock.recv(5) == b"begun"
        sock.sendall(b"!")
        with pytest.raises(ConnectionResetError):
            read_all(sock)


@on_the_grid
def test_a_child_that_loses_its_parent_is_no_clean_end(network):
    with running("leave_a_child_behind", network) as (_, sock):
        assert sock.recv(5) == b"begun"
        with pytest.raises(ConnectionResetError):
            read_all(sock)
