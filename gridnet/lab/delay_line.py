"""Carries frames between two interfaces, late: delay_line.py INTERFACE INTERFACE SECONDS.

Each line on standard input is a new delay. This stands in for netem, which many kernels lack. It runs as a
script on the standard library alone, to start quickly.
"""

import gc
import os
import select
import socket
import sys
import time
from collections import deque
from contextlib import suppress

ETH_P_ALL = 3
SOL_PACKET, PACKET_VNET_HDR, PACKET_IGNORE_OUTGOING = 263, 15, 23
SO_SNDBUFFORCE, SO_RCVBUFFORCE = 32, 33
BUFFER = 32 << 20
MAX_HELD = 256 << 20  # bytes in flight, past which frames are lost as on any full link
BATCH = 8  # frames read before the clock is looked at again

# Offsets in what the socket gives: a 10-byte virtio header, then the frame.
ETHERTYPE, NEXT_HEADER, ICMPV6_TYPE = slice(22, 24), 30, slice(64, 65)


def open_tap(interface: str) -> socket.socket:
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
    # With this header, 64 KiB bundles of TCP segments pass whole and need no checksums.
    tap.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    tap.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
    for forced, plain in ((SO_SNDBUFFORCE, socket.SO_SNDBUF), (SO_RCVBUFFORCE, socket.SO_RCVBUF)):
        try:
            tap.setsockopt(socket.SOL_SOCKET, forced, BUFFER)
        except PermissionError:  # only real root may exceed the machine's limit
            tap.setsockopt(socket.SOL_SOCKET, plain, BUFFER)
    tap.bind((interface, ETH_P_ALL))
    return tap


def is_neighbour_discovery(frame: bytes) -> bool:
    """These pass at once: on a real long path they are local, and cost the first packet no round trip."""
    if frame[ETHERTYPE] == b"\x86\xdd":
        return frame[NEXT_HEADER] == socket.IPPROTO_ICMPV6 and frame[ICMPV6_TYPE] in (b"\x87", b"\x88")
    return frame[ETHERTYPE] == b"\x08\x06"


def send(tap: socket.socket, frame: bytes) -> None:
    with suppress(OSError):  # a full queue, or an interface that is down
        tap.send(frame)


def carry(left: socket.socket, right: socket.socket, delay: float) -> None:
    opposite = {left.fileno(): (left, right), right.fileno(): (right, left)}
    in_flight: deque[tuple[float, socket.socket, bytes]] = deque()
    held = 0
    buffer = memoryview(bytearray(1 << 17))
    while True:
        timeout = max(0, in_flight[0][0] - time.monotonic()) if in_flight else None
        for ready in select.select([0, *opposite], [], [], timeout)[0]:
            if ready == 0:
                if not (lines := os.read(0, 4096).split()):
                    return
                delay = float(lines[-1])
                continue
            source, target = opposite[ready]
            with suppress(OSError):  # nothing more to read, or the interface is down
                for _ in range(BATCH):
                    frame = bytes(buffer[: source.recv_into(buffer)])
                    if is_neighbour_discovery(frame):
                        send(target, frame)
                    elif held < MAX_HELD:
                        in_flight.append((time.monotonic() + delay, target, frame))
                        held += len(frame)
        now = time.monotonic()
        while in_flight and in_flight[0][0] <= now:
            _, target, frame = in_flight.popleft()
            held -= len(frame)
            send(target, frame)


if __name__ == "__main__":
    gc.disable()
    taps = open_tap(sys.argv[1]), open_tap(sys.argv[2])
    print("ready", flush=True)
    carry(*taps, float(sys.argv[3]))
