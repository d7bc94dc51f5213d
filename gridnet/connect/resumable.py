"""A stream that outlives its path: one ledger, carried by one ordinary stream after another."""

import operator
from contextlib import suppress

import trio

from gridnet.connect.carrier import Carrier
from gridnet.errors import ProtocolError
from gridnet.tasks import Changes, open_service_nursery
from gridnet.transport.conduits import Buffer, flat_view
from gridnet.transport.keeper import LINGER, Keeper
from gridnet.transport.stream import Stream
from gridnet.wire.ledger import MAX_CHUNK, Ledger

HEARTBEAT_SECONDS = 1.0
MOST_HEARTBEATS = 250  # a second, by all of a node's streams together
_MISSED_BEATS = 3


class _Turn:
    """Admits one task at a time, and refuses a second."""

    def __init__(self, activity: str) -> None:
        self.taken = False
        self._activity = activity

    def __enter__(self) -> None:
        if self.taken:
            raise trio.BusyResourceError(f"another task is {self._activity} on this stream")
        self.taken = True

    def __exit__(self, *exception: object) -> None:
        self.taken = False


class ResumableStream(Stream):
    """`path` is that of the present carrier."""

    def __init__(self, carrier: Stream, keeper: Keeper, give_up_after: float) -> None:
        self.peer, self.path = carrier.peer, carrier.path
        self.heard = self._spoke = trio.current_time()
        self.patience = _MISSED_BEATS * HEARTBEAT_SECONDS  # a longer silence means that the carrier is lost
        self.carried = True
        self.carrier_changed = Changes()
        self._keeper = keeper
        self._give_up_after = give_up_after
        self._ledger = Ledger()
        self._carrier: Carrier | None = None
        self._next_carrier: Stream | None = carrier
        self._carrying = trio.CancelScope()
        self._living = trio.CancelScope()
        self._to_send, self._to_read, self._room = (trio.lowlevel.ParkingLot() for _ in range(3))
        self._sending, self._receiving = _Turn("sending"), _Turn("receiving")
        self._closed = self._torn = self._mid_write = False
        self._failure = ""

    async def send_all(self, data: Buffer) -> None:
        with self._sending:
            await trio.lowlevel.checkpoint_if_cancelled()
            self._check_sendable()
            rest = data if isinstance(data, bytes) else flat_view(data)
            start, self._mid_write = 0, True
            try:
                while start < len(rest):
                    await self._wait_for_room()
                    chunk = bytes(rest[start : start + self._ledger.room])
                    self._ledger.write(chunk)
                    self._push()
                    start += len(chunk)
            finally:
                self._torn |= 0 < start < len(rest)
                self._mid_write = False
            await trio.lowlevel.cancel_shielded_checkpoint()

    async def wait_send_all_might_not_block(self) -> None:
        with self._sending:
            await trio.lowlevel.checkpoint()
            await self._wait_for_room()

    async def send_eof(self) -> None:
        with self._sending:
            await trio.lowlevel.checkpoint()
            if self._closed or not (self._ledger.ending or self._ledger.closed_by_peer):
                self._check_sendable()
            self._ledger.ending = True
            self._push()

    async def wait_delivered(self) -> None:
        """Return once the other end has all that was sent, its end included, or raise if it never will."""
        with self._sending:
            await trio.lowlevel.checkpoint()
            while not self._ledger.delivered:
                self._check_unbroken()
                await self._room.park()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        if max_bytes is not None and operator.index(max_bytes) < 1:
            raise ValueError("max_bytes must be at least 1")
        with self._receiving:
            await trio.lowlevel.checkpoint_if_cancelled()
            waited = False
            while True:
                if self._closed:
                    raise trio.ClosedResourceError("this stream is closed")
                data = self._take(max_bytes or MAX_CHUNK)
                if self._ledger.owes_ack:
                    self._push()
                if data or self._ledger.ended:
                    break
                self._check_unbroken()
                await self._to_read.park()
                waited = True
            if not waited:
                await trio.lowlevel.cancel_shielded_checkpoint()
            return data

    def close(self, *, clean: bool) -> None:
        """After a clean close it goes on resuming until all is delivered, unless its factory is closing."""
        if not self._closed:
            self._closed = True
            self._ledger.ending |= clean and not self._torn and not self._mid_write
            self._ledger.wants_ack = not self._ledger.ending  # an end is acknowledged unasked
            self._wake_all()
        self._linger()

    def switch_to(self, carrier: Stream) -> None:
        if self._next_carrier:
            self._next_carrier.close(clean=False)
        self._next_carrier, self.heard, self.carried = carrier, trio.current_time(), True
        self._carrying.cancel()

    def fail(self, reason: str) -> None:
        self._failure = self._failure or reason
        self._living.cancel()
        self._wake_all()

    async def run(self) -> None:
        """Serve each carrier in turn, until the stream is over."""
        try:
            with self._living:
                while True:
                    with trio.CancelScope() as self._carrying:
                        if carrier := self._next_carrier:
                            self._next_carrier, self.path = None, carrier.path
                            self.carrier_changed.announce()
                            await self._serve(carrier)
                        self.carried = False
                        self.carrier_changed.announce()
                        await trio.sleep_until(self.heard + self._give_up_after)
                        self.fail(
                            f"it could not be resumed within {self._give_up_after:g} s (timeouts.resume)"
                        )
        finally:
            self.fail("its socket factory was closed")
            self._keeper.streams.discard(self)
            if self._next_carrier:
                self._next_carrier.close(clean=False)

    async def _serve(self, stream: Stream) -> None:
        self._ledger.rewind()
        carrier = self._carrier = Carrier(stream, self._ledger)
        try:
            async with open_service_nursery() as nursery:
                nursery.start_soon(self._write, carrier)
                nursery.start_soon(self._beat, nursery.cancel_scope)
                await self._read(carrier)
        finally:
            self._carrier = None
            self._room.unpark()
            stream.close(clean=False)

    async def _read(self, carrier: Carrier) -> None:
        ledger, more = self._ledger, True
        try:
            while more and not ledger.closed_by_peer:
                acknowledged, arrived = ledger.acknowledged, ledger.arrived
                more = await carrier.receive()
                self.heard = max(self.heard, carrier.heard)
                if ledger.arrived > arrived and self.heard - self._spoke > HEARTBEAT_SECONDS:
                    self._speak()  # on a slow path, the sender's own heartbeats queue behind its data
                if self._closed:
                    if ledger.acknowledged > acknowledged:
                        self._linger()
                    self._to_send.unpark()
                elif ledger.owes_ack:
                    self._push()
                self._to_read.unpark()
                if self._room:
                    self._room.unpark()
        except trio.ClosedResourceError:
            return
        except ProtocolError as error:
            self.fail(str(error))
        if ledger.closed_by_peer:
            self.fail("the other end has closed it")

    async def _write(self, carrier: Carrier) -> None:
        """Send what the others couldn't, and see a closed stream to its end."""
        ledger = self._ledger
        with suppress(OSError, trio.ClosedResourceError):  # the reader finds out too, after what had arrived
            while not (self._closed and ledger.delivered):
                while self._closed and ledger.read(MAX_CHUNK):
                    pass  # or two ends that close at once could each wait for the other's window
                carrier.push()
                if carrier.clogged:
                    await carrier.drain()
                    self._room.unpark()
                else:
                    await self._to_send.park()
            await carrier.finish()
            self.fail("it is closed")

    async def _beat(self, carrying: trio.CancelScope) -> None:
        """A crowd beats slower, or its heartbeats alone would make it miss them, and redial for ever."""
        interval = HEARTBEAT_SECONDS
        while trio.current_time() - self.heard < self._give_up_after:
            affordable = min(len(self._keeper.streams) / MOST_HEARTBEATS, self._give_up_after / 4)
            earlier, interval = interval, max(HEARTBEAT_SECONDS, affordable)
            self.patience = _MISSED_BEATS * max(earlier, interval)
            await trio.sleep(interval)
            self._ledger.wants_ack = True  # so the end that beats faster sets the pace
            self._speak()
        carrying.cancel()

    def _speak(self) -> None:
        self._spoke, self._ledger.owes_ack = trio.current_time(), True
        self._push()

    def _linger(self) -> None:
        if self._keeper.leaving or not self._ledger.ending:
            self._living.deadline = trio.current_time() + LINGER

    def _take(self, limit: int) -> bytes:
        pieces = []
        while limit and (piece := self._ledger.read(limit)):
            pieces.append(piece)
            limit -= len(piece)
        return b"".join(pieces)

    def _push(self) -> None:
        if self._carrier:
            self._carrier.push()
            if self._carrier.clogged:
                self._to_send.unpark()

    async def _wait_for_room(self) -> None:
        """While there is a carrier, it sets the pace. Without one, the ledger fills up."""
        self._check_sendable()
        while not self._ledger.room or (self._carrier and self._carrier.clogged):
            await self._room.park()
            self._check_sendable()

    def _check_sendable(self) -> None:
        if self._closed or self._ledger.ending:
            raise trio.ClosedResourceError("this stream is closed for sending")
        if self._torn:
            raise self._broken("an earlier send failed or was cancelled")
        self._check_unbroken()

    def _check_unbroken(self) -> None:
        if self._failure:
            raise self._broken(self._failure)

    def _wake_all(self) -> None:
        for waiting in self._to_send, self._to_read, self._room:
            waiting.unpark_all()
