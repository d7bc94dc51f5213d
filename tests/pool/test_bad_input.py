"""Nonsense costs its sender the connection, and nobody else anything."""

import copy
import zlib
from contextlib import suppress

import msgspec
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

import gridnet
from gridnet.errors import ProtocolError
from gridnet.pool import Member, history, limits, protocol, roles
from gridnet.pool.history import History, encode_list
from gridnet.pool.ledger import Ledger
from gridnet.pool.letters import Decoder
from gridnet.pool.protocol import Batch, Hello, Position
from gridnet.transport.channel import MAX_MESSAGE, frame
from gridnet.wire.codec import decode, encode
from tests.pool.helpers import open_grid


def member(id, name="odd", port=1):
    return Member(id, name, "site", port, "3.11", False, (("gpu", ""),), 10.0)


def framed(body):
    return len(body).to_bytes(4) + body


async def is_hung_up_on(factory, address, data):
    async with await factory.connect(*address) as stream:
        with pytest.raises(trio.BrokenResourceError):
            await stream.send_all(data)
            async for _ in stream:
                pass


NAMESERVER = protocol.NAMESERVER, protocol.PORT
NONSENSE = {
    "garbage": lambda _: framed(b"abc"),
    "http": lambda _: b"GET / HTTP/1.1\r\n\r\n",
    "too large": lambda _: (MAX_MESSAGE + 1).to_bytes(4),
    "too deep": lambda _: framed(b"\x92" + encode("Leave") + b"\x91" * 1_000_000 + b"\0"),
    "out of turn": lambda _: frame(protocol.Leave()),
    "negative id": lambda _: frame(Hello("pool", member(-1), None)),
    "no such port": lambda _: frame(Hello("pool", member(1, port=70_000), None)),
    "endless history": lambda _: frame(Hello("pool", member(1), Position(1, 2**64 - 1, 1))),
    "another's name": lambda other: frame(Hello("pool", other, None)),
    "another's id": lambda other: frame(Hello("pool", member(other.id), None)),
}


@pytest.mark.parametrize("kind", NONSENSE)
async def test_the_nameserver_closes_that_one_connection_and_logs_it(kind, caplog):
    async with open_grid() as grid, gridnet.open_factory("odd") as odd:
        a = await grid.member()
        await is_hung_up_on(odd, NAMESERVER, NONSENSE[kind](a.me))
        await a.signal("fine")
        assert (a.members, a.broadcasts) == ((a.me,), 2)
    assert caplog.text.count("closed the connection of odd") == 1


async def test_the_nameservers_log_cannot_be_flooded(caplog):
    async with open_grid(), gridnet.open_factory("odd") as odd:
        for _ in range(25):
            await is_hung_up_on(odd, NAMESERVER, framed(b"abc"))
    assert caplog.text.count("closed the connection") == 10


async def test_a_member_closes_that_one_connection_and_logs_it(caplog):
    async with open_grid() as grid:
        a, b = await grid.members(2)
        greeting = b.me.id.to_bytes(8) + a.me.id.to_bytes(8) + bytes(8)
        await is_hung_up_on(b.factory, (a.me.name, a.me.port), greeting + b"\xff" * 100)
        assert await b.call(a.me, abs, -1) == 1
    assert f"closed a connection to {b.me.name}" in caplog.text


async def test_a_worker_outlives_a_malformed_role():
    async def greet(pool, role):
        await pool.send(role.owner, "hello")

    async with open_grid() as grid:
        await grid.worker()
        a = await grid.member()
        await a.register(roles.PREFIX + "odd", "not an advert")
        async with a.run_role(greet):
            assert (await a.receive())[1] == "hello"


def test_a_list_that_inflates_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(history, "_MOST_INFLATED", 1000)
    with pytest.raises(ProtocolError):
        history.decode_members(zlib.compress(encode([member(1)] * 1000)))


def test_a_member_that_withholds_its_history_holds_up_the_pool_only_for_its_timeout():
    ledger = Ledger(1, started=0, settle=0, now=0)
    ledger.hello(member(1), Position(5, 5, 5), 0)
    ledger.hello(member(2, "honest"), None, 0)
    for now in range(1, 13):
        for id in 1, 2:
            ledger.receive(id, protocol.Heartbeat(0), now)
        ledger.tick(now)
    ledger.flush()
    assert list(ledger.history.members) == [2]


# Valid messages with a few fields replaced get much deeper than random bytes do.

CHANGES = [
    protocol.Joined(member(3)),
    protocol.Request(3, 1, protocol.Stand("boss")),
    protocol.Request(3, 2, protocol.Register("key", b"value")),
    protocol.Request(3, 3, protocol.Signal("go", (3,))),
    protocol.Gone(3, died=True),
]
BATCH = Batch(Position(1, 1, 1), 0, encode_list(CHANGES))
SNAPSHOT = protocol.Snapshot(encode_list([member(1)]), {1: 1}, {"boss": [1]}, {"k": (1, b"")}, False, [BATCH])
anything = st.recursive(
    st.sampled_from([None, True, -1, 0, 1, 2, 2**63 - 1, 2**64 - 1, float("nan"), "", b"", [1, 1]])
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@st.composite
def damaged(draw, thing):
    fields = [msgspec.msgpack.decode(encode(thing))]
    for _ in range(draw(st.integers(0, 2))):
        holder, key = draw(st.sampled_from(list(places(fields))))
        holder[key] = copy.deepcopy(draw(anything))  # a later step may change it
    return encode(fields[0])


def places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, list | dict):
            yield from places(value)


@settings(max_examples=300)
@given(
    damaged(Hello("pool", member(1), BATCH.position)),
    damaged(SNAPSHOT),
    st.lists(damaged(protocol.Request(1, 2, protocol.Register("k", b""))) | damaged(protocol.Heartbeat(1))),
)
def test_whatever_one_member_says_the_next_can_join(first, snapshot, rest):
    ledger = Ledger(7, started=0, settle=0, now=0)
    with suppress(ProtocolError):
        hello = decode(first, protocol.ToNameserver)
        ledger.hello(hello.member, hello.position, 0)
        for message in snapshot, *rest:
            ledger.receive(hello.member.id, decode(message, protocol.ToNameserver), 0)
            ledger.flush()
    later = 2 * limits.LONGEST_TIMEOUT
    for now in later / 2, later:
        ledger.tick(now)
    ledger.hello(member(99, "honest"), None, later)
    ledger.tick(later)
    ledger.flush()
    assert list(ledger.history.members) == [99]
    assert (ledger.history.elections, ledger.history.registry) == ({}, {})
    assert all(map(frame, ledger.outbox))


@given(damaged(CHANGES).map(zlib.compress) | st.binary())
def test_a_batch_is_applied_or_refused_whole(changes):
    state = History.restore(SNAPSHOT)
    try:
        list(state.apply(Batch(Position(1, 2, 1), 0, changes)))
    except ProtocolError:
        assert state.snapshot() == SNAPSHOT
    else:
        assert state.position.version == 2


@given(st.binary(max_size=200) | st.lists(st.sampled_from([0] * 9 + [1, 255]), min_size=39).map(bytes))
def test_any_bytes_are_letters_or_a_protocol_error(data):
    with suppress(ProtocolError), pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MESSAGE_BYTES", 2**20)
        assert sum(letter.size for letter, _ in Decoder().feed(data)) <= len(data)
