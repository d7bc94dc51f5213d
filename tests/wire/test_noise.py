"""Handshake and records against an independent implementation of Noise."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from noise.connection import NoiseConnection

from gridnet.errors import ProtocolError
from gridnet.wire import records
from gridnet.wire.noise import PROTOCOL_NAME, HandshakeState
from gridnet.wire.records import MAX_PAYLOAD, MAX_RECORD, Opener, Sealer

KEY, PROLOGUE = bytes(range(32)), b"prologue"


def shake_hands(we_initiate):
    ours = HandshakeState(KEY, PROLOGUE, initiator=we_initiate)
    theirs = NoiseConnection.from_name(PROTOCOL_NAME)
    theirs.set_psks(KEY)
    theirs.set_prologue(PROLOGUE)
    theirs.set_as_responder() if we_initiate else theirs.set_as_initiator()
    theirs.start_handshake()
    initiator, responder = (ours, theirs) if we_initiate else (theirs, ours)
    assert responder.read_message(bytes(initiator.write_message(b"hello"))) == b"hello"
    assert initiator.read_message(bytes(responder.write_message(b"welcome"))) == b"welcome"
    sending, receiving = ours.split()
    return Sealer(sending), Opener(receiving), theirs


def as_record(message):
    return memoryview(len(message).to_bytes(2) + message)


@pytest.mark.parametrize("we_initiate", [True, False], ids=["initiator", "responder"])
def test_records_are_noise_transport_messages(we_initiate):
    sealer, opener, theirs = shake_hands(we_initiate)
    for payload in b"x", bytes(MAX_PAYLOAD):
        assert theirs.decrypt(sealer.seal(payload)[2:]) == payload
        assert opener.open(as_record(theirs.encrypt(payload))) == (0, payload, b"")
    batch = sealer.seal_into(memoryview(bytes(MAX_PAYLOAD) + b"tail"), memoryview(bytearray(2 * MAX_RECORD)))
    assert theirs.decrypt(bytes(batch[2:MAX_RECORD])) == bytes(MAX_PAYLOAD)
    assert theirs.decrypt(bytes(batch[MAX_RECORD + 2 :])) == b"tail"


def test_keys_are_replaced_as_the_specification_says():
    sealer, opener, theirs = shake_hands(True)
    for _ in range(records.REKEY_INTERVAL):
        theirs.decrypt(sealer.seal(b"x")[2:])
        opener.open(as_record(theirs.encrypt(b"x")))
    theirs.rekey_inbound_cipher()
    theirs.rekey_outbound_cipher()
    assert theirs.decrypt(sealer.seal(b"after")[2:]) == b"after"
    assert opener.open(as_record(theirs.encrypt(b"after"))) == (0, b"after", b"")


@pytest.mark.parametrize(("key", "prologue"), [(bytes(32), PROLOGUE), (KEY, b"another")])
def test_the_key_and_the_preamble_are_bound_into_the_handshake(key, prologue):
    hello = HandshakeState(key, prologue, initiator=True).write_message(b"hello")
    with pytest.raises(ProtocolError):
        HandshakeState(KEY, PROLOGUE, initiator=False).read_message(hello)


@given(st.lists(st.binary(min_size=1, max_size=50), max_size=8), st.integers(1, 100), st.integers(0, 100))
def test_records_may_arrive_in_any_pieces_for_any_room(payloads, piece, room_size):
    sealer, opener = Sealer(KEY), Opener(KEY)
    wire = b"".join(map(sealer.seal, [*payloads, b""]))
    received = rest = b""
    for start in range(0, len(wire), piece):
        assert not opener.ended
        room = memoryview(bytearray(room_size))
        filled, payload, rest = opener.open(memoryview(rest + wire[start : start + piece]), room)
        received += bytes(room[:filled]) + payload
    assert received == b"".join(payloads) and opener.ended


@pytest.mark.parametrize("order", [[1], [0, 0], [0, 2]], ids=["dropped", "repeated", "cut short"])
@pytest.mark.parametrize("room", [0, 10])
def test_records_out_of_order_are_refused(order, room):
    sealer = Sealer(KEY)
    sealed = [sealer.seal(payload) for payload in (b"one", b"two", b"")]
    with pytest.raises(ProtocolError):
        Opener(KEY).open(memoryview(b"".join(sealed[index] for index in order)), memoryview(bytearray(room)))
