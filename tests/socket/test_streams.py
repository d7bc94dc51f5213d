"""What connected sockets do. The kernel's own pass the same tests, as the oracle."""

import array
import errno
import gc
import os
import select
import selectors
import socket
import struct
import time
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gridnet.socket
from gridnet.transport.conduits import SecureConduit
from tests.background.fixtures import PATIENCE, PAYLOAD, read_all, same, send_and_end


def abort(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


@pytest.mark.parametrize("by_descriptor", [False, True])
def test_every_method_carries_both_ways_at_once(grid, only, by_descriptor, meanwhile):
    with (
        gridnet.socket.create_server(("bob", 80)) as server,
        gridnet.socket.create_connection(("bob", 80)) as one,
        server.accept()[0] as other,
    ):
        assert isinstance(one, socket.socket) and isinstance(server, socket.socket)
        assert one.path.method == other.path.method == only
        if by_descriptor:
            assert one.fileno() != other.fileno()
        meanwhile(send_and_end, one, PAYLOAD)
        meanwhile(send_and_end, other, PAYLOAD[::-1])
        forward = meanwhile(read_all, other)
        assert same(read_all(one), PAYLOAD[::-1]) and same(forward(), PAYLOAD)


sizes = st.lists(
    st.integers(1, 100) | st.integers(65_000, 66_000) | st.integers(1, 900_000), min_size=1, max_size=6
)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(writes=sizes, reads=sizes, switch=st.integers(0, 8))
def test_any_writes_and_reads_make_the_same_stream(network, meanwhile, writes, reads, switch):
    one, other = network.pair()
    data = (PAYLOAD * 2)[: sum(writes)]

    def write():
        for index, size in enumerate(writes):
            if index == switch:
                one.fileno()
            one.sendall(data[sum(writes[:index]) :][:size])
        one.close()

    meanwhile(write)
    received = bytearray()
    for index, size in enumerate(reads):
        if index == switch:
            other.fileno()
        buffer = bytearray(size)
        received += buffer[: other.recv_into(buffer)] if index % 2 else other.recv(size)
    assert same(received + read_all(other), data)


def test_half_close(pair):
    one, other = pair
    send_and_end(one, b"question")
    with pytest.raises(BrokenPipeError):
        one.sendall(b"more")
    assert read_all(other) == b"question"
    assert other.recv(1) == b""
    send_and_end(other, b"answer")
    assert read_all(one) == b"answer"


@pytest.mark.parametrize("how", [socket.SHUT_RD, socket.SHUT_RDWR])
def test_shutdown_wakes_a_reader(pair, meanwhile, how):
    reading = meanwhile(pair[0].recv, 1)
    time.sleep(0.05)
    pair[0].shutdown(how)
    assert reading() == b""


def test_shutdown_wakes_a_writer(pair, meanwhile):
    writing = meanwhile(pair[0].sendall, bytes(100_000_000))
    pair[1].recv(1)
    pair[0].shutdown(socket.SHUT_RDWR)
    with pytest.raises(BrokenPipeError):
        writing()


def test_a_timeout_leaves_the_socket_usable(pair):
    one, other = pair
    one.settimeout(0.05)
    started = time.monotonic()
    with pytest.raises(TimeoutError, match=r"^timed out$"):
        one.recv(1)
    assert time.monotonic() - started >= 0.05
    one.settimeout(PATIENCE)
    other.sendall(b"late")
    assert one.recv(4) == b"late"


@pytest.mark.parametrize("timeout, error", [(0.1, TimeoutError), (0, BlockingIOError)])
def test_a_full_socket_delivers_exactly_what_send_counted(pair, timeout, error):
    one, other = pair
    data, sent = memoryview(PAYLOAD * 30), 0
    one.settimeout(timeout)
    with pytest.raises(error):
        while sent < len(data):
            sent += one.send(data[sent:])
    with other.makefile("rb") as file:
        assert same(file.read(sent), data[:sent])
    one.close()
    assert other.recv(1) == b""


def test_sendall_times_out(pair):
    pair[0].settimeout(0.1)
    with pytest.raises(TimeoutError):
        pair[0].sendall(bytes(100_000_000))


def test_an_echo_driven_by_a_selector(pair):
    one, other = pair
    unsent, echoed = {one: bytearray(PAYLOAD), other: bytearray()}, bytearray()
    with selectors.DefaultSelector() as selector:
        for sock in pair:
            sock.setblocking(False)
            with pytest.raises(BlockingIOError):
                sock.recv(1)
            selector.register(sock, selectors.EVENT_READ)
        assert not selector.select(0.02)
        while len(echoed) < len(PAYLOAD):
            for sock in pair:
                selector.modify(sock, selectors.EVENT_READ | (selectors.EVENT_WRITE if unsent[sock] else 0))
            for key, events in selector.select():
                if events & selectors.EVENT_READ:
                    (echoed if key.fileobj is one else unsent[other]).extend(key.fileobj.recv(100_000))
                if events & selectors.EVENT_WRITE:
                    del unsent[key.fileobj][: key.fileobj.send(unsent[key.fileobj])]
    assert same(echoed, PAYLOAD)


def test_select_sees_the_rest_of_a_half_read_message(pair):
    one, other = pair
    one.sendall(b"abc")
    assert other.recv(1) == b"a"
    assert select.select([other], [], [], PATIENCE)[0] == [other]
    assert os.read(other.fileno(), 5) == b"bc"


def test_flags_and_the_rarer_calls(pair):
    one, other = pair
    assert one.send(b"") == 0
    one.sendall(array.array("H", [0x6161]))
    assert other.recv(0) == b""
    assert other.recv(1, socket.MSG_PEEK) == b"a"
    one.sendmsg([b"b", b"cde"])
    assert other.recv(4, socket.MSG_WAITALL) == b"aabc"
    assert other.recvfrom(1)[0] + other.recvmsg(1)[0] == b"de"
    with pytest.raises(BlockingIOError):
        other.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize(
    "misuse, error",
    [
        (lambda sock: sock.send("text"), TypeError),
        (lambda sock: sock.recv(-1), ValueError),
        (lambda sock: sock.recv_into(b"fixed"), TypeError),
        (lambda sock: sock.recv_into(bytearray(1), 2), ValueError),
        (lambda sock: sock.shutdown(9), OSError),
        (lambda sock: sock.accept(), OSError),
    ],
)
def test_misuse(pair, misuse, error):
    with pytest.raises(error):
        misuse(pair[0])


def test_a_file_keeps_the_socket_open(pair):
    one, other = pair
    with one.makefile("w", encoding="utf-8") as file:
        one.close()
        file.write("één\ntwee\n")
    with other.makefile(encoding="utf-8") as file:
        assert list(file) == ["één\n", "twee\n"]


def test_sendfile(pair, meanwhile, tmp_path):
    one, other = pair
    (tmp_path / "data").write_bytes(PAYLOAD)
    reading = meanwhile(read_all, other)
    with one, (tmp_path / "data").open("rb") as file:
        one.sendall(b"head")
        assert one.sendfile(file, 5, 1000) == 1000 and file.tell() == 1005
        assert one.sendfile(file, 1005) == len(PAYLOAD) - 1005
    assert same(reading(), b"head" + PAYLOAD[5:])


def test_names_and_options(pair):
    one, other = pair
    assert one.getpeername() == other.getsockname()
    assert one.getsockname()[0] == other.getpeername()[0]
    for option in (socket.IPPROTO_TCP, socket.TCP_NODELAY), (socket.SOL_SOCKET, socket.SO_KEEPALIVE):
        one.setsockopt(*option, 1)
        assert one.getsockopt(*option)
    assert one.type == socket.SOCK_STREAM and one.gettimeout() is None and not one.get_inheritable()


def test_a_closed_socket(pair):
    one = pair[0]
    one.close()
    one.close()
    assert one.fileno() == -1
    for use in one.getpeername, lambda: one.recv(1), lambda: one.sendall(b"x"), lambda: one.shutdown(0):
        with pytest.raises(OSError) as raised:
            use()
        assert raised.value.errno == errno.EBADF


def test_a_duplicate_outlives_its_original(pair):
    one, other = pair
    with one.dup() as twin:
        one.close()
        assert twin.getpeername() == other.getsockname()
        twin.sendall(b"still here")
    assert read_all(other) == b"still here"


def test_a_dropped_socket_closes_with_a_warning(network):
    server = network.listen()
    options = {"encrypt": False} if network.kind == "clear" else {}
    with pytest.warns(ResourceWarning):
        network.module.create_connection(server.getsockname(), **options).sendall(b"bye")
        gc.collect()
    assert read_all(network.accept(server)) == b"bye"


def test_an_abort_is_a_reset(pair):
    abort(pair[0])
    with pytest.raises(ConnectionResetError):
        pair[1].recv(1)


def test_sending_to_a_closed_socket_fails(pair):
    pair[0].close()
    with pytest.raises((BrokenPipeError, ConnectionResetError)):
        for _ in range(100):
            pair[1].sendall(PAYLOAD)


@pytest.mark.parametrize("network", ["grid", "descriptor"], indirect=True)
def test_a_reset_never_turns_into_a_clean_end(pair):
    """Here the kernel is no model: it reports a reset once."""
    abort(pair[0])
    with suppress(OSError):
        for _ in range(100):
            pair[1].sendall(PAYLOAD)
    for read in [lambda: pair[1].recv(1), lambda: pair[1].recv_into(bytearray(1))] * 2:
        with pytest.raises(ConnectionResetError):
            read()


@pytest.mark.parametrize("network", ["grid"], indirect=True)
def test_an_interrupt_never_drops_data_silently(pair, monkeypatch):
    one, other = pair
    receive = SecureConduit.receive

    def interrupted(conduit, size):
        data = receive(conduit, size)
        if data == b"lost":
            raise KeyboardInterrupt
        return data

    monkeypatch.setattr(SecureConduit, "receive", interrupted)
    one.sendall(b"lost")
    with pytest.raises(KeyboardInterrupt):
        other.recv(4)
    one.sendall(b"next")
    with pytest.raises(ConnectionResetError, match="interrupt"):
        other.recv(4)


def test_threads_share_one_socket(pair, meanwhile):
    one, other = pair
    readers = [meanwhile(read_all, other) for _ in range(4)]
    writers = [meanwhile(lambda n=n: [one.sendall(bytes([n]) * 5000) for _ in range(200)]) for n in range(8)]
    time.sleep(0.01)
    for sock in pair:
        sock.fileno()  # in mid-flight
    for writer in writers:
        writer()
    one.close()
    received = b"".join(reader() for reader in readers)
    assert [received.count(n) for n in range(8)] == [1_000_000] * 8
