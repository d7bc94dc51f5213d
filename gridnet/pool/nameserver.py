"""The nameserver: an ordinary node that keeps a ledger for each pool. It stores and unpickles nothing."""

import logging
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

import trio

import gridnet
from gridnet.address import Method
from gridnet.errors import NameInUseError, NoRouterError, ProtocolError
from gridnet.logs import ThrottledLog
from gridnet.pool import limits, protocol
from gridnet.pool.ledger import Ledger
from gridnet.tasks import open_service_nursery
from gridnet.transport.channel import frame
from gridnet.transport.link import LINK_LOST, Link

log = logging.getLogger(__name__)

TICK = 0.2
STANDBY_POLL = 1.0
HELLO_TIMEOUT = 20.0
# How long a member whose connection broke has to come back. A relayed one may have lost only its router.
GRACE = 1.0
RELAYED_GRACE = 5.0


async def run_nameserver(
    routers: str | Sequence[str] | None = None,
    *,
    settle: float = 1.0,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve pools until cancelled. While another nameserver does, stand by to take over.

    For `settle` seconds after taking over it founds no pool, so that running ones can report first.
    """
    state = ""

    def enter(new_state: str) -> None:
        nonlocal state
        if not state:
            task_status.started()
        if new_state != state:
            log.info("nameserver: %s", state := new_state)

    while True:
        try:
            async with gridnet.open_factory(protocol.NAMESERVER, routers=routers) as factory:
                if not factory.attached:
                    raise NoRouterError("a nameserver needs a router: start one with `gridnet router`")
                async with open_service_nursery() as nursery:
                    await nursery.start(Nameserver(settle).serve, await factory.listen(protocol.PORT))
                    enter("serving")
                    await factory.wait_name_lost()
        except NameInUseError:
            enter("standing by while another one serves")
        except NoRouterError:
            if not state:
                raise
            enter("waiting for a router")
        await trio.sleep(STANDBY_POLL)


@dataclass(eq=False)
class _Room:
    """A pool's ledger, and the connections of its members."""

    ledger: Ledger
    links: dict[int, tuple[Link, trio.CancelScope]] = field(default_factory=dict)
    alarm: trio.CancelScope = field(default_factory=trio.CancelScope)

    def dispatch(self) -> None:
        outbox, self.ledger.outbox = self.ledger.outbox, []
        for ids, message in outbox:
            framed = frame(message)
            for link, scope in filter(None, map(self.links.get, ids)):
                link.post_frame(framed)  # never waits, so a frozen member delays nobody
                if isinstance(message, protocol.Dismissed):
                    scope.deadline = min(scope.deadline, trio.current_time() + HELLO_TIMEOUT)
        self.alarm.deadline = min(self.alarm.deadline, self.ledger.due)


class Nameserver:
    def __init__(self, settle: float) -> None:
        self._settle = settle
        self._started = trio.current_time()
        self._rooms: dict[str, _Room] = {}
        self._complaints = ThrottledLog()

    async def serve(
        self, listener: "gridnet.Listener", task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        async with listener, trio.open_nursery() as nursery:
            task_status.started()
            while True:
                nursery.start_soon(self._attend, await listener.accept(), nursery)

    async def _attend(self, stream: "gridnet.Stream", nursery: trio.Nursery) -> None:
        link = Link(stream, protocol.ToNameserver)
        try:
            with trio.move_on_after(HELLO_TIMEOUT) as scope:
                async with link.running():
                    hello = await link.receive()
                    if not isinstance(hello, protocol.Hello) or hello.member.name != stream.peer:
                        raise ProtocolError("expected a hello in its own name")
                    if room := self._room(hello.pool, nursery):
                        scope.deadline = math.inf
                        grace = RELAYED_GRACE if stream.path.method is Method.RELAY else GRACE
                        await self._converse(room, hello, link, scope, grace)
                    else:
                        link.post(protocol.Dismissed(f"a nameserver holds at most {limits.POOLS} pools"))
                        await trio.sleep(GRACE)
        except ProtocolError as error:
            self._complaints.warning(f"nameserver: closed the connection of {stream.peer}: {error}")
        except LINK_LOST as error:
            log.debug("nameserver: lost %s: %r", stream.peer, error)

    async def _converse(
        self,
        room: _Room,
        hello: protocol.Hello,
        link: Link,
        scope: trio.CancelScope,
        grace: float,
    ) -> None:
        id = hello.member.id
        room.ledger.hello(hello.member, hello.position, trio.current_time())
        if id in room.links:
            room.links[id][1].cancel()
        mine = room.links[id] = link, scope
        try:
            while True:
                room.dispatch()
                message = await link.receive()
                if room.links.get(id) is not mine:
                    return
                room.ledger.receive(id, message, trio.current_time())
        finally:
            if room.links.get(id) is mine:
                del room.links[id]
                room.ledger.disconnected(id, grace, trio.current_time())

    def _room(self, pool: str, nursery: trio.Nursery) -> _Room | None:
        if pool not in self._rooms and len(self._rooms) < limits.POOLS:
            now = trio.current_time()
            ledger = Ledger(secrets.randbits(63), started=self._started, settle=self._settle, now=now)
            self._rooms[pool] = _Room(ledger)
            nursery.start_soon(self._keep_time, pool)
        return self._rooms.get(pool)

    async def _keep_time(self, pool: str) -> None:
        room = self._rooms[pool]
        next_tick = trio.current_time() + TICK
        while not room.ledger.is_empty:
            with trio.move_on_at(min(next_tick, room.ledger.due)) as room.alarm:
                await trio.sleep_forever()
            now = trio.current_time()
            if now >= next_tick:
                room.ledger.tick(now, overslept=now - next_tick)
                next_tick = now + TICK
            if now >= room.ledger.due:
                room.ledger.flush()
            room.dispatch()
        del self._rooms[pool]
