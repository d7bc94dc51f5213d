"""Python objects from member to member: each once, in order, for as long as both are in the pool."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import trio

import gridnet
from gridnet.pool.errors import MemberGoneError, PoolError
from gridnet.pool.exchange import Exchange
from gridnet.pool.letters import Letter
from gridnet.pool.mailbox import Mailbox
from gridnet.pool.member import Member
from gridnet.pool.membership import Membership, checked_text
from gridnet.pool.shipping import Packed, lend, pack

log = logging.getLogger(__name__)


class Messaging(Membership):
    def __init__(
        self,
        factory: "gridnet.SocketFactory",
        name: str,
        me: Member,
        nursery: trio.Nursery,
        max_connections: int,
    ) -> None:
        super().__init__(factory, name, me)
        self._nursery = nursery
        self._mailbox = Mailbox()
        self._handlers: dict[str, Callable[[Member, Letter], None]] = {}
        self._exchange = Exchange(
            factory,
            me,
            nursery,
            max_connections,
            version=lambda: self._history.position.version,
            identify=self._identify,
            deliver=self._deliver,
            on_unreachable=self._on_unreachable,
        )

    @property
    def traffic(self) -> Counter[str]:
        """How many messages this member has sent, by the receiver's site."""
        return self._exchange.traffic

    async def send(self, member: Member, message: object, tag: str = "") -> None:
        """Send `message`, waiting while the receiver is far behind. Large buffers are not copied.

        Raises `MemberGoneError` or `UnreachableError`. After the latter, or a cancellation, the message
        may still arrive.
        """
        await self._send(member, Letter(checked_text("a tag", tag), lend(message)))

    def post(self, member: Member, message: object, tag: str = "") -> None:
        """Queue a copy of `message` without waiting. If the member has gone, it is dropped."""
        self._post(member, Letter(checked_text("a tag", tag), pack(message)))

    async def receive(self, tag: str = "", sender: Member | None = None) -> tuple[Member, Any]:
        """The next message under `tag`, with its sender. If `sender` has gone, raises `MemberGoneError`."""
        sender, content = await self._receive(tag, sender)
        return sender, content.unpack()

    @contextmanager
    def handling(self, tag: str, callback: Callable[[Member, Any], None]) -> Iterator[None]:
        """Call `callback(sender, message)` for each message under `tag`, first for those that were waiting.

        Those of members that have gone meanwhile are skipped. What it raises ends this member's stay.
        """

        def handle(sender: Member, letter: Letter) -> None:
            try:
                message = letter.content.unpack()
            except Exception as error:
                warnings.warn(
                    f"dropped a message from {sender.name}: {error!r}", RuntimeWarning, stacklevel=1
                )
            else:
                callback(sender, message)

        if tag in self._handlers:
            raise PoolError(f"messages under {tag!r} have a handler already")
        self._handlers[tag] = handle
        try:
            for sender, content in self._mailbox.drain(tag):
                if sender in self:
                    handle(sender, Letter(tag, content))
            yield
        finally:
            del self._handlers[tag]

    def _post(self, member: Member, letter: Letter) -> None:
        if member in self:
            self._exchange.post(member, letter)

    async def _send(self, member: Member, letter: Letter) -> None:
        await trio.lowlevel.checkpoint()
        if member not in self:
            raise MemberGoneError(member)
        await self._exchange.send(member, letter)

    async def _receive(self, tag: str, sender: Member | None) -> tuple[Member, Packed]:
        await trio.lowlevel.checkpoint()
        while not (message := self._mailbox.take(tag, sender)):
            if sender and sender not in self:
                raise MemberGoneError(sender)
            await self._mailbox.wait(tag)
        return message

    async def _identify(self, id: int, version: int) -> Member | None:
        """A dialler may be ahead of us. Once we have caught up, one that we don't know has gone."""
        await self.wait_until(
            lambda: id in self._history.members or self._history.position.version >= version
        )
        return self._history.members.get(id)

    def _deliver(self, sender: Member, letter: Letter) -> None:
        if handler := self._handlers.get(letter.tag):
            handler(sender, letter)
        else:
            self._mailbox.put(letter.tag, sender, letter.content)

    def _on_unreachable(self, member: Member, reason: str) -> None:
        log.debug("%s", reason)

    def _on_departure(self, member: Member) -> None:
        self._exchange.forget(member)
        self._mailbox.wake_all()
