"""Connections between members: opened on demand, and closed when idle or too many."""

import math
import struct
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

import gridnet
from gridnet.errors import ProtocolError
from gridnet.logs import ThrottledLog
from gridnet.pool.conversation import WINDOW, Conversation, Line
from gridnet.pool.errors import MemberGoneError, UnreachableError
from gridnet.pool.letters import NOTHING, PING, Letter
from gridnet.pool.member import Member

IDLE = 180.0  # shorter, and a run's workers would all reconnect just as its last jobs are shared out
SWEEP = 1.0
GREETING_TIMEOUT = 30.0
PATIENCE = 5.0  # beyond a member's timeout, so that a dead one is called dead rather than unreachable
PARTING = 2.0  # for posted letters; those given to `send` are waited for in full

_GREETING = struct.Struct("!QQQ")  # the dialler's id, the other's id, the dialler's version of the history
_LINE_ERRORS = (ProtocolError, trio.BrokenResourceError, trio.ClosedResourceError)


class Exchange:
    """Carries letters. It learns who is who from `identify` and `version`, and reports to the callbacks."""

    def __init__(
        self,
        factory: "gridnet.SocketFactory",
        me: Member,
        nursery: trio.Nursery,
        max_connections: int,
        *,
        version: Callable[[], int],
        identify: Callable[[int, int], Awaitable[Member | None]],
        deliver: Callable[[Member, Letter], None],
        on_unreachable: Callable[[Member, str], None],
    ) -> None:
        self.traffic: Counter[str] = Counter()
        self._factory = factory
        self._me = me
        self._nursery = nursery
        self._max_connections = max_connections
        self._version = version
        self._identify = identify
        self._deliver = deliver
        self._on_unreachable = on_unreachable
        self._conversations: dict[int, Conversation] = {}
        self._lines: dict[Line, Conversation] = {}
        self._has_lines = trio.lowlevel.ParkingLot()
        self._complaints = ThrottledLog()
        self._dials = trio.CapacityLimiter(max_connections)
        self._to_self, self._from_self = trio.open_memory_channel[Letter](math.inf)

    async def run(self, listener: "gridnet.Listener") -> None:
        self._nursery.start_soon(self._sweep)
        self._nursery.start_soon(self._deliver_to_self)
        while True:
            self._nursery.start_soon(self._answer, await listener.accept())

    def post(self, member: Member, letter: Letter) -> None:
        if member.id == self._me.id:
            letter.content = letter.content.copy()
            self._to_self.send_nowait(letter)
            return
        self.traffic[member.site] += 1
        conversation = self._conversation(member)
        conversation.post(letter)
        self._ensure_line(conversation)

    async def send(self, member: Member, letter: Letter) -> None:
        """Post, and return once the letter is on its way and the sender's memory is no longer needed."""
        borrowed = letter.urgent = letter.content.is_borrowed
        self.post(member, letter)
        if not (conversation := self._conversations.get(member.id)):
            return
        if borrowed:
            try:
                await conversation.wait_until(lambda: conversation.acknowledged >= letter.number)
            except (trio.Cancelled, UnreachableError):
                await conversation.take_back(letter)
                raise
        else:
            await conversation.wait_until(
                lambda: (
                    conversation.acknowledged >= letter.number
                    or (conversation.line and conversation.kept_bytes <= WINDOW)
                )
            )
            if not letter.reference:  # a caller waits for its reply, or has lost interest
                conversation.promised = max(conversation.promised, letter.number)

    def ping(self, member: Member) -> None:
        """Have the member acknowledge everything so far, connecting if need be."""
        if conversation := self._conversations.get(member.id):
            conversation.post(Letter(PING, NOTHING, urgent=True))
            self._ensure_line(conversation)

    async def flush(self) -> None:
        """Wait until the letters have arrived, or their receivers have gone."""

        async def flush_one(conversation: Conversation) -> None:
            self.ping(conversation.member)
            last = conversation.last_number
            with suppress(MemberGoneError):
                await conversation.wait_until(lambda: conversation.acknowledged >= conversation.promised)
            with suppress(MemberGoneError, UnreachableError), trio.move_on_after(PARTING):
                await conversation.wait_until(lambda: conversation.acknowledged >= last)

        async with trio.open_nursery() as nursery:
            for conversation in self._conversations.values():
                if conversation.kept or conversation.holds_up_sender:
                    nursery.start_soon(flush_one, conversation)

    def forget(self, member: Member) -> None:
        if conversation := self._conversations.pop(member.id, None):
            conversation.end()

    def _conversation(self, member: Member) -> Conversation:
        if member.id not in self._conversations:
            self._conversations[member.id] = Conversation(member)
        return self._conversations[member.id]

    def _ensure_line(self, conversation: Conversation) -> None:
        if conversation.kept and not conversation.line and not conversation.dialling:
            conversation.dialling = trio.CancelScope()
            self._nursery.start_soon(self._dial, conversation, conversation.dialling)

    async def _dial(self, conversation: Conversation, scope: trio.CancelScope) -> None:
        member = conversation.member
        with scope:
            while conversation.kept and not conversation.line:
                if conversation.failing_since is not None:
                    await conversation.backoff.wait()
                began = trio.current_time()
                try:
                    async with self._dials:
                        stream = await self._factory.connect(member.name, member.port)
                except OSError as error:
                    self._note_failure(conversation, began, str(error))
                else:
                    line = Line(stream, _GREETING.pack(self._me.id, member.id, self._version()))
                    self._open(conversation, line)
        conversation.dialling = None

    def _note_failure(self, conversation: Conversation, began: float, reason: str) -> None:
        member, now = conversation.member, trio.current_time()
        if conversation.failing_since is None:
            conversation.failing_since = began
            conversation.backoff.reset()
        if now - conversation.failing_since > member.timeout + PATIENCE and not conversation.line:
            conversation.report_unreachable(f"{member.name} is in the pool but cannot be reached: {reason}")
            self._on_unreachable(member, conversation.unreachable)

    async def _answer(self, stream: "gridnet.Stream") -> None:
        member = None
        try:
            with suppress(*_LINE_ERRORS), trio.move_on_after(GREETING_TIMEOUT):
                greeting = b""
                while data := await stream.receive_some(_GREETING.size - len(greeting)):
                    if len(greeting := greeting + data) == _GREETING.size:
                        sender, receiver, version = _GREETING.unpack(greeting)
                        member = await self._identify(sender, version) if receiver == self._me.id else None
                        break
        finally:
            if not member:
                await trio.aclose_forcefully(stream)
        if member:
            self._open(self._conversation(member), Line(stream))

    def _open(self, conversation: Conversation, line: Line) -> None:
        self._trim(self._max_connections - 1)
        self._lines[line] = conversation
        conversation.lines.append(line)
        # Two lines at about the same time: both sides dialled. Later: the other side found the first broken.
        if not conversation.line or conversation.line.opened < line.opened - SWEEP:
            conversation.use(line)
        self._nursery.start_soon(self._carry, conversation, line)
        self._has_lines.unpark()

    def _trim(self, count: int) -> None:
        """Retire the least recently used, but none that was dialled for a letter which has yet to come."""
        if len(self._lines) > count:
            active = [line for line in self._lines if not line.retiring]
            used = sorted(
                (line for line in active if line.greeting or line.heard), key=lambda line: line.used
            )
            for line in used[: max(0, len(active) - count)]:
                self._lines[line].retire(line)

    async def _carry(self, conversation: Conversation, line: Line) -> None:
        async def read() -> None:
            await conversation.read(line, self._deliver)
            conversation.retire(line)

        try:
            with line.scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(read)
                    await line.write(conversation.encode)
                await line.stream.aclose()
        except* ProtocolError as group:
            self._complaints.warning(
                f"closed a connection to {conversation.member.name}: {group.exceptions[0]}"
            )
        except* _LINE_ERRORS:
            pass
        finally:
            if line.greeting and not line.heard:
                self._note_failure(conversation, line.opened, "it hangs up")
            conversation.lines.remove(line)
            conversation.retire(line)
            del self._lines[line]
            self._ensure_line(conversation)
            line.closed.set()
            await trio.aclose_forcefully(line.stream)

    async def _sweep(self) -> None:
        while True:
            if not self._lines:
                await self._has_lines.park()
            await trio.sleep(SWEEP)
            self._trim(self._max_connections)
            for line, conversation in self._lines.items():
                if conversation.owed_bytes:
                    conversation.acknowledge()
                elif line.used < trio.current_time() - IDLE and not (
                    line is conversation.line and conversation.kept
                ):
                    conversation.retire(line)

    async def _deliver_to_self(self) -> None:
        while True:
            self._deliver(self._me, await self._from_self.receive())
