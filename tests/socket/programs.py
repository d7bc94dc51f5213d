"""Programs that fork, exit or get interrupted: `python -m tests.socket.programs NAME KIND HOST PORT`."""

import atexit
import multiprocessing
import os
import random
import signal
import socket
import sys
import threading
import warnings

import gridnet

DATA = random.Random(4).randbytes(3_000_001) * 4  # more than the kernel buffers
_, NAME, KIND, HOST, PORT = sys.argv
MODULE = socket if KIND == "kernel" else gridnet.socket
OPTIONS = {"encrypt": False} if KIND == "clear" else {}
kept = []

warnings.filterwarnings("ignore", ".*multi-threaded.*fork")


def connect():
    kept.append(MODULE.create_connection((HOST, int(PORT)), **OPTIONS))
    if KIND == "descriptor":
        kept[-1].fileno()
    return kept[-1]


def listen():
    return MODULE.create_server(("127.0.0.1" if KIND == "kernel" else "carol", 0), **OPTIONS)


def send():
    connect().sendall(DATA)


def send_and_close():
    with connect() as sock:
        sock.sendall(DATA)


def send_in_a_late_thread():
    threading.Timer(0.1, send).start()


def send_at_exit():
    atexit.register(lambda: kept[0].sendall(DATA))
    connect()


def send_beside_a_waiting_thread():
    threading.Thread(target=connect().recv, args=[1], daemon=True).start()
    kept[0].sendall(DATA)


def _in_child(start_method, function, *args):
    child = multiprocessing.get_context(start_method).Process(target=function, args=args)
    child.start()
    child.join()
    assert child.exitcode == 0


def send_in_a_spawned_child():
    _in_child("spawn", send)


def send_in_a_forked_child():
    with listen():  # so that there is a background thread to lose
        _in_child("fork", send)


def _send_middle(sock):
    sock.sendall(DATA[10:-10])


def _take_turns(start_method):
    with connect() as sock:
        sock.sendall(DATA[:10])
        _in_child(start_method, _send_middle, sock)
        sock.sendall(DATA[-10:])


def take_turns_with_a_forked_child():
    _take_turns("fork")


def take_turns_with_a_spawned_child():
    _take_turns("spawn")


def ignore_a_child_that_exits():
    sock = connect()
    if not os.fork():
        sys.exit()
    os.wait()
    sock.sendall(DATA)


def accept_in_a_forked_child():
    with listen() as server:
        address = server.getsockname()
        if not os.fork():
            server.accept()[0].sendall(DATA)
            os._exit(0)
    with MODULE.create_connection(address, **OPTIONS).makefile("rb") as file:
        connect().sendall(file.read())


def leave_a_child_behind():
    sock = connect()
    sock.sendall(b"begun")
    if not os.fork():
        sys.stdin.read()


def get_killed():
    connect().sendall(b"begun")
    kept[0].recv(1)
    os.kill(os.getpid(), signal.SIGKILL)


def be_stuck():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.excepthook = lambda *error: None
    connect().sendall(DATA * 8)


def _interrupt(call, *args):
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        call(*args)
    except KeyboardInterrupt:
        return
    raise AssertionError(f"{call} returned")


def carry_on_after_ctrl_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with listen() as server:
        _interrupt(server.accept)
        with MODULE.create_connection(server.getsockname(), **OPTIONS) as one, server.accept()[0] as other:
            _interrupt(one.recv, 1)
            other.sendall(b"x")
            assert one.recv(1) == b"x"
            _interrupt(one.sendall, DATA * 8)
            one.shutdown(socket.SHUT_WR)
            assert (DATA * 8).startswith(other.makefile("rb").read())
    if KIND != "kernel":
        with socket.create_server(("127.0.0.1", 0)) as mute:
            _interrupt(MODULE.create_connection, f"{HOST}-not:80@127.0.0.1:{mute.getsockname()[1]}")
    send()


if __name__ == "__main__":
    globals()[NAME]()
