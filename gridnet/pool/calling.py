"""Remote calls, on top of messages."""

import inspect
import itertools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import trio

import gridnet
from gridnet.errors import ProtocolError
from gridnet.pool.errors import MemberGoneError, NotServedError, PoolError, UnreachableError
from gridnet.pool.futures import Future
from gridnet.pool.letters import NOTHING, Letter
from gridnet.pool.member import Member
from gridnet.pool.messaging import Messaging
from gridnet.pool.shipping import Failure, lend, pack

CALL, REPLY, CANCEL = "\0call", "\0reply", "\0cancel"
PING_INTERVAL = 5.0


class Calling(Messaging):
    def __init__(
        self,
        factory: "gridnet.SocketFactory",
        name: str,
        me: Member,
        nursery: trio.Nursery,
        max_connections: int,
    ) -> None:
        super().__init__(factory, name, me, nursery, max_connections)
        self._references = itertools.count(1)
        self._awaited: dict[Member, dict[int, Future]] = {}
        self._running: dict[Member, dict[int, trio.CancelScope]] = {}
        self._services: dict[str, Callable[..., Awaitable[object]]] = {}
        self._handlers |= {CALL: self._on_call, REPLY: self._on_reply, CANCEL: self._on_cancel}
        nursery.start_soon(self._ping_callees)

    async def call(
        self, member: Member, target: Callable[..., Any] | str, /, *args: Any, **kwargs: Any
    ) -> Any:
        """Run a function on `member`, or the service of that name, and return or raise what it does.

        An async function runs on the member's loop and is cancelled with the call; a plain one runs in a
        thread. Raises `MemberGoneError`, `UnreachableError` or `NotServedError`.
        """
        letter = Letter(CALL, lend((target, args, kwargs)), next(self._references))
        reply = self._awaited.setdefault(member, {})[letter.reference] = Future()
        try:
            await self._send(member, letter)
            succeeded, value = (await reply).unpack()
        except (trio.Cancelled, UnreachableError):
            if letter.number or member == self.me:
                self._post(member, Letter(CANCEL, NOTHING, letter.reference))
            raise
        finally:
            _remove(self._awaited, member, letter.reference)
        if succeeded:
            return value
        raise value.exception()

    @contextmanager
    def serving(self, name: str, handler: Callable[..., Awaitable[object]]) -> Iterator[None]:
        """Answer each `call(me, name, ...)` with `await handler(caller, ...)`, in a task of its own."""
        if name in self._services:
            raise PoolError(f"{name!r} is being served already")
        self._services[name] = handler
        try:
            yield
        finally:
            del self._services[name]

    def _on_call(self, caller: Member, letter: Letter) -> None:
        running = self._running.setdefault(caller, {})
        if letter.reference in running:
            raise ProtocolError("two calls bear one number")
        scope = running[letter.reference] = trio.CancelScope()
        self._nursery.start_soon(self._answer, caller, letter, scope)

    async def _answer(self, caller: Member, letter: Letter, scope: trio.CancelScope) -> None:
        with scope:
            try:
                # A copy, since whoever made the result may go on changing it.
                reply = Letter(REPLY, lend((True, await self._run(caller, *letter.content.unpack()))).copy())
            except (Exception, SystemExit) as error:
                reply = Letter(REPLY, pack((False, Failure.of(error))))
            reply.reference = letter.reference
            self._post(caller, reply)
        _remove(self._running, caller, letter.reference)

    async def _run(self, caller: Member, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if isinstance(target, str):
            if target not in self._services:
                raise NotServedError(f"{self.me.name} does not serve {target!r}")
            return await self._services[target](caller, *args, **kwargs)
        if inspect.iscoroutinefunction(target):
            return await target(*args, **kwargs)
        return await trio.to_thread.run_sync(partial(target, *args, **kwargs), abandon_on_cancel=True)

    def _on_reply(self, callee: Member, letter: Letter) -> None:
        if reply := self._awaited.get(callee, {}).get(letter.reference):
            reply.succeed(letter.content)

    def _on_cancel(self, caller: Member, letter: Letter) -> None:
        if scope := self._running.get(caller, {}).get(letter.reference):
            scope.cancel()

    async def _ping_callees(self) -> None:
        """A reply that can't get through is silent: only the caller's own letters reveal a lost path."""
        while True:
            await trio.sleep(PING_INTERVAL)
            for callee in self._awaited:
                self._exchange.ping(callee)

    def _on_unreachable(self, member: Member, reason: str) -> None:
        super()._on_unreachable(member, reason)
        for reply in self._awaited.get(member, {}).values():
            reply.fail(UnreachableError(reason))

    def _on_departure(self, member: Member) -> None:
        super()._on_departure(member)
        for reply in self._awaited.get(member, {}).values():
            reply.fail(MemberGoneError(member))
        for scope in self._running.get(member, {}).values():
            scope.cancel()


def _remove(table: dict[Member, dict[int, Any]], member: Member, reference: int) -> None:
    del table[member][reference]
    if not table[member]:
        del table[member]
