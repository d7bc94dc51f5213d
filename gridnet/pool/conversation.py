"""All the letters between two members, over however many connections it takes.

A letter is kept until it is acknowledged, and a new connection starts with those kept. So either side
may close a connection at any time, and one that is cut loses nothing.
"""

from collections import deque
from collections.abc import Callable, Iterator

import trio

from gridnet.pool.errors import MemberGoneError, UnreachableError
from gridnet.pool.letters import PING, RECEIPT, Decoder, Letter
from gridnet.pool.member import Member
from gridnet.pool.shipping import LARGE, Buffer
from gridnet.tasks import Backoff
from gridnet.transport.stream import Stream

WINDOW = 4 * 2**20  # unacknowledged bytes at which `send` waits


class Line:
    """The sending half of one connection."""

    def __init__(self, stream: Stream, greeting: bytes = b"") -> None:
        self.stream = stream
        self.greeting = greeting  # only the dialler has one
        self.queue: deque[Letter] = deque()
        self.opened = self.used = trio.current_time()
        self.heard = False
        self.retiring = False
        self.scope = trio.CancelScope()
        self.closed = trio.Event()
        self._has_work = trio.lowlevel.ParkingLot()

    def put(self, letter: Letter) -> None:
        self.queue.append(letter)
        self._has_work.unpark()

    def retire(self) -> None:
        """Send what is queued and a last receipt, then end. The other side answers in kind."""
        if not self.retiring:
            self.retiring = True
            self.put(RECEIPT)

    async def write(self, encode: Callable[[Letter], list[Buffer]]) -> None:
        if self.greeting:
            await self.stream.send_all(self.greeting)
        while self.queue or not self.retiring:
            if not self.queue:
                await self._has_work.park()
                continue
            await self._write_some(encode)
            self.used = trio.current_time()
        await self.stream.send_eof()

    async def _write_some(self, encode: Callable[[Letter], list[Buffer]]) -> None:
        """Small parts go out together."""
        small = bytearray()
        while self.queue and len(small) < LARGE:
            for part in encode(self.queue.popleft()):
                if len(part) < LARGE:
                    small += part
                    continue
                if small:
                    await self.stream.send_all(small)
                    small = bytearray()
                await self.stream.send_all(part)
        if small:
            await self.stream.send_all(small)


class Conversation:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.lines: list[Line] = []
        self.line: Line | None = None  # the one to send on
        self.kept: deque[Letter] = deque()
        self.kept_bytes = 0
        self.last_number = 0
        self.acknowledged = 0
        self.promised = 0  # the last letter for which `send` has returned
        self.owed_bytes = 0  # received, and not yet acknowledged
        self.holds_up_sender = False  # the other side has had a `send` wait for our receipt
        self.dialling: trio.CancelScope | None = None
        self.failing_since: float | None = None
        self.backoff = Backoff(0.05, 2.0)
        self.unreachable = ""  # why, once connecting has failed for too long
        self._gone = False
        self._received = 0
        self._progress = trio.lowlevel.ParkingLot()

    def post(self, letter: Letter) -> None:
        self.last_number = letter.number = self.last_number + 1
        self.kept.append(letter)
        self.kept_bytes += letter.size
        if self.line:
            self.line.put(letter)

    async def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._gone:
                raise MemberGoneError(self.member)
            await self._progress.park()
            if self.unreachable:
                raise UnreachableError(self.unreachable)

    def report_unreachable(self, reason: str) -> None:
        self.unreachable = reason
        self._progress.unpark_all()

    def end(self) -> None:
        self._gone = True
        self.line = None
        self.kept.clear()
        for line in self.lines:
            line.retiring = True
        for scope in filter(None, [self.dialling, *(line.scope for line in self.lines)]):
            scope.cancel()
        self._progress.unpark_all()

    def acknowledge(self) -> None:
        if self.line and not self.line.queue:
            self.line.put(RECEIPT)

    def use(self, line: Line | None) -> None:
        if self.line and self.line is not line and not self.line.retiring:
            self.line.queue.clear()
        self.line = line
        if line:
            self.unreachable = ""
            line.queue.clear()
            for letter in self.kept:
                line.put(letter)
            self._progress.unpark_all()

    def retire(self, line: Line) -> None:
        line.retire()
        if self.line is line:
            self.use(next((each for each in self.lines if not each.retiring), None))

    async def take_back(self, letter: Letter) -> None:
        """Stop reading the sender's memory: from here on, `letter` goes out from a copy."""
        letter.content = letter.content.copy()
        lines = list(self.lines)
        for line in lines:
            line.scope.cancel()
        with trio.CancelScope(shield=True):
            for line in lines:
                await line.closed.wait()

    def encode(self, letter: Letter) -> list[Buffer]:
        self.owed_bytes = 0
        return letter.encode(self._received)

    async def read(self, line: Line, deliver: Callable[[Member, Letter], None]) -> None:
        decoder = Decoder()
        while letters := await _next_letters(line.stream, decoder):
            line.used, line.heard = trio.current_time(), True
            self.failing_since, self.unreachable = None, ""
            self._take(letters, deliver)

    def _take(self, letters: Iterator[tuple[Letter, int]], deliver: Callable[[Member, Letter], None]) -> None:
        """Apart from `read`, whose variables would keep an idle line's last letter alive."""
        for letter, acknowledged in letters:
            if self._gone:
                return
            if acknowledged > self.acknowledged:
                self._forget(acknowledged)
            if letter.number:
                self.owed_bytes += letter.size
                if letter.urgent or self.owed_bytes > WINDOW // 4:
                    self.acknowledge()
            if letter.number > self._received:
                self._received = letter.number
                if letter.tag != PING:
                    self.holds_up_sender = letter.urgent
                    deliver(self.member, letter)

    def _forget(self, acknowledged: int) -> None:
        self.acknowledged = acknowledged
        while self.kept and self.kept[0].number <= acknowledged:
            self.kept_bytes -= self.kept.popleft().size
        self._progress.unpark_all()


async def _next_letters(stream: Stream, decoder: Decoder) -> Iterator[tuple[Letter, int]] | None:
    """Those that the next bytes complete, or None at the end of the stream."""
    if room := decoder.room:
        return decoder.filled(size) if (size := await stream.receive_into(room)) else None
    return decoder.feed(data) if (data := await stream.receive_some(LARGE)) else None
