"""One connection of a resumable stream."""

import trio
from trio.lowlevel import wait_readable, wait_writable

from gridnet.errors import ProtocolError
from gridnet.transport.conduits import BATCH, Buffer
from gridnet.transport.stream import SocketStream, Stream
from gridnet.wire.ledger import MAX_CHUNK, Ledger


class Carrier:
    """Any task may `push`, so data needs no hand-over. One task must `drain` what finds the socket full."""

    def __init__(self, stream: Stream, ledger: Ledger) -> None:
        assert isinstance(stream, SocketStream)
        self.clogged = False
        self.heard = trio.current_time()
        self._conduit = stream.conduit
        self._ledger = ledger
        self._unsealed = memoryview(b"")
        self._unsent: Buffer = b""
        self._lost = self._exhausted = False

    def push(self) -> None:
        """Send the ledger's frames, until there are no more or the carrier is `clogged`."""
        try:
            while not self.clogged and (frames := self._unsealed or memoryview(self._ledger.next_frames())):
                self._unsealed = frames[BATCH:] or memoryview(b"")  # an empty slice would pin the whole
                self._unsent = self._conduit.send(frames[:BATCH])
                self.clogged = bool(self._unsent)
        except OSError:
            self._lost = self.clogged = True

    async def drain(self) -> None:
        """Return when it is no longer clogged, or raise `OSError`."""
        if self._lost:
            raise ConnectionError
        while self._unsent:
            await wait_writable(self._conduit.sock)
            self._unsent = self._conduit.flush(self._unsent)
        self._unsent, self.clogged = b"", False

    async def finish(self) -> None:
        """Send the ledger's last frames, and then the one that closes the stream."""
        await self._push_all()
        self._unsealed = memoryview(self._ledger.closing_frame())
        await self._push_all()

    async def receive(self) -> bool:
        """Feed the ledger what has arrived, and return whether more can follow."""
        await (wait_readable(self._conduit.sock) if self._exhausted else trio.lowlevel.checkpoint())
        self._exhausted, size = False, 0
        while size < MAX_CHUNK:
            try:
                data = self._conduit.receive(MAX_CHUNK)
            except BlockingIOError:
                self._exhausted = True
                break
            except (OSError, ProtocolError):
                return False
            if not data:
                return False
            self._ledger.feed(data)
            self.heard = trio.current_time()
            size += len(data)
        return True

    async def _push_all(self) -> None:
        self.push()
        while self.clogged:
            await self.drain()
            self.push()
