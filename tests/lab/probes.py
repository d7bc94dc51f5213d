"""Plain sockets between lab hosts."""

import socket
import time

SILENCE = 0.3


def listen(host, port=0, family=socket.AF_INET):
    listener = host.socket(family)
    listener.settimeout(10)
    listener.bind(("", port))
    listener.listen()
    return listener


def dial(host, target, port=80, address=None):
    """How a connection to a listener on `target` ends: "ok", "silence", "reset" or "no route"."""
    address = address or target.address
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with listen(target, port, family), host.socket(family) as dialler:
        dialler.settimeout(SILENCE)
        try:
            dialler.connect((address, port))
        except TimeoutError:
            return "silence"
        except ConnectionRefusedError:
            return "reset"
        except OSError:
            return "no route"
        return "ok"


def connect(host, target):
    """Both ends of a new connection."""
    with listen(target) as listener:
        near = host.socket()
        near.settimeout(10)
        near.connect((target.address, listener.getsockname()[1]))
        far = listener.accept()[0]
    far.settimeout(10)
    return near, far


def passes(sender, receiver, data=b"x"):
    """Whether all of `data` arrives promptly."""
    sender.sendall(data)
    receiver.settimeout(SILENCE)
    received = b""
    try:
        while len(received) < len(data):
            received += receiver.recv(len(data))
    except TimeoutError:
        return False
    return received == data


def round_trip(near, far):
    started = time.perf_counter()
    near.sendall(b"?")
    far.sendall(far.recv(1))
    near.recv(1)
    return time.perf_counter() - started
