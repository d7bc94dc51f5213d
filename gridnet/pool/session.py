"""A member's connection to the nameserver, made again whenever it breaks."""

from collections.abc import Callable
from contextlib import suppress

import trio

import gridnet
from gridnet.errors import ConnectError, NoRouterError, ProtocolError, VersionError, WrongKeyError
from gridnet.pool import protocol
from gridnet.pool.errors import NoNameserverError, RefusedError
from gridnet.pool.futures import Future
from gridnet.pool.history import Verdict
from gridnet.pool.member import Event, Member
from gridnet.pool.replica import Replica
from gridnet.tasks import Backoff, open_service_nursery
from gridnet.transport.link import LINK_LOST, Link

BEATS_PER_TIMEOUT = 5
CONNECT_TIMEOUT = 10.0


class Session:
    def __init__(
        self, factory: "gridnet.SocketFactory", pool: str, me: Member, on_event: Callable[[Event], None]
    ) -> None:
        self.replica = Replica(pool, me)
        self.batches = 0
        self._factory = factory
        self._timeout = me.timeout
        self._on_event = on_event
        self._changed = trio.lowlevel.ParkingLot()
        self._verdicts: dict[int, Future] = {}
        self._link: Link | None = None
        self._silent_beats = 0

    def request(self, wish: protocol.Wish) -> Future:
        """Ask for a change. The future is done once this member has seen it made."""
        verdict = self._verdicts[self.replica.request(wish)] = Future()
        self._send()
        return verdict

    async def wait_until(self, condition: Callable[[], object]) -> None:
        await trio.lowlevel.checkpoint()
        while not condition():
            await self._changed.park()

    async def leave(self) -> None:
        """Say goodbye, if the nameserver is there to hear it."""
        self.replica.leave()
        self._send()
        await self.wait_until(lambda: self.replica.has_left or not self._link)

    async def run(self, wait: float) -> None:
        """Follow the pool until this member has left. Only at first, give up after `wait` seconds."""
        give_up = trio.current_time() + wait
        backoff = Backoff(0.02, 0.4)
        while not self.replica.has_left:
            try:
                stream = await self._factory.connect(
                    protocol.NAMESERVER, protocol.PORT, timeout=CONNECT_TIMEOUT
                )
            except OSError as error:
                if not self.replica.admitted:
                    self._consider_giving_up(error, give_up)
            else:
                try:
                    with suppress(ProtocolError, *LINK_LOST):
                        await self._converse(Link(stream, protocol.ToMember), backoff)
                finally:
                    self._link = None
                    self._changed.unpark_all()
            await backoff.wait()

    def _consider_giving_up(self, error: OSError, give_up: float) -> None:
        if isinstance(error, NoRouterError | VersionError | WrongKeyError):
            raise error
        if trio.current_time() >= give_up:
            reason = error.reason if isinstance(error, ConnectError) else error
            raise NoNameserverError(
                f"no nameserver answers ({reason}): start `gridnet nameserver`, or a router with --nameserver"
            ) from error

    async def _converse(self, link: Link, backoff: Backoff) -> None:
        async with link.running(), open_service_nursery() as nursery:
            self._link, self._silent_beats = link, 0
            self.replica.connected()
            nursery.start_soon(self._beat)
            while not self.replica.has_left:
                self._send()
                self._receive(await link.receive())
                backoff.reset()

    async def _beat(self) -> None:
        # Counting beats rather than seconds forgives the nameserver for this process's own pauses.
        while self._silent_beats <= BEATS_PER_TIMEOUT:
            await trio.sleep(self._timeout / BEATS_PER_TIMEOUT)
            self._silent_beats += 1
            self.replica.beat()
            self._send()
        raise trio.BrokenResourceError("the nameserver is silent")

    def _receive(self, message: protocol.ToMember) -> None:
        self._silent_beats = 0
        self.batches += isinstance(message, protocol.Batch | protocol.Snapshot)
        for outcome in self.replica.receive(message):
            if not isinstance(outcome, Verdict):
                self._on_event(outcome)
            elif outcome.refusal:
                self._verdicts.pop(outcome.number).fail(RefusedError(outcome.refusal))
            else:
                self._verdicts.pop(outcome.number).succeed(None)
        if not isinstance(message, protocol.Heartbeat):
            self._changed.unpark_all()

    def _send(self) -> None:
        if self._link:
            for message in self.replica.outbox:
                self._link.post(message)
            self.replica.outbox.clear()
