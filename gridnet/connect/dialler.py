"""The race between the methods, and the memory of who won it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import trio

from gridnet.address import Address, Endpoint, Method
from gridnet.connect import direct, relay, reverse, splice
from gridnet.connect.listener import open_stream
from gridnet.connect.node import Call, Node, Recent, Won
from gridnet.connect.uplink import Sighting
from gridnet.errors import ConnectError, ConnectTimeoutError, PortClosedError
from gridnet.tasks import Changes, Queues
from gridnet.transport.attempts import Attempts, reason_of
from gridnet.transport.interfaces import interfaces
from gridnet.transport.pairs import Pair, leading_there
from gridnet.transport.race import Contender, Turn, race
from gridnet.transport.stream import Stream
from gridnet.wire.members import PROBE_PORT, Hello

DIAL: dict[Method, Callable[[Call, Sighting, Turn], Awaitable[Won]]] = {
    Method.DIRECT: direct.dial,
    Method.REVERSE: reverse.dial,
    Method.SPLICE: splice.dial,
    Method.RELAY: relay.dial,
}
MEMORY_SECONDS = 600
_GUESSED_ROUND_TRIP = 0.02
_CALLS_AT_ONCE = 128  # more would only queue for the processor, and then take that for a bad path

Key = tuple[str, tuple[Endpoint, ...]]


@dataclass
class _Memory:
    method: Method
    pair: Pair | None
    sighting: Sighting | None
    round_trip: float
    own_addresses: object
    expires: float
    recheck_at: float
    recheck_delay: float = 1


class Dialler:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._memories: Recent[Key, _Memory] = Recent()
        self._calls = Queues(_CALLS_AT_ONCE)

    async def connect(
        self, address: Address, hello: Hello, methods: Sequence[Method], timeout: float
    ) -> Stream:
        call = Call(self._node, hello, Attempts(), _GUESSED_ROUND_TRIP)
        goal = f"connect to {address.name}:{address.port}"
        try:
            with trio.move_on_after(timeout):
                await self._calls.enter(address.name)
                try:
                    won = await self._repeat(call, address, methods) or await self._race(
                        call, address, methods
                    )
                finally:
                    self._calls.leave(address.name)
                won.offer.pick()
                sock, ciphers, welcome = won.offer
                encrypting = ciphers if hello.encrypt else None
                return open_stream(
                    sock, encrypting, self._node.keeper, address.name, won.method, welcome.routers
                )
        except PortClosedError as error:
            raise PortClosedError(f"can't {goal}: {error.reason}", call.attempts) from None
        except OSError as error:
            cause = error if isinstance(error, ConnectError) else ConnectError(reason_of(error))
            raise call.attempts.error(goal, cause) from None
        raise call.attempts.error(goal, ConnectTimeoutError(f"nothing got through in {timeout:g} s"))

    async def _repeat(self, call: Call, address: Address, methods: Sequence[Method]) -> Won | None:
        """Try what worked last time, on its own."""
        key = address.name, address.endpoints
        memory, now = self._memories.get(key), trio.current_time()
        if not memory or memory.method not in methods:
            return None
        if now < memory.expires and memory.own_addresses == interfaces():
            call = (call.to(memory.sighting) if memory.sighting else call)._replace(attempts=Attempts())
            with trio.move_on_after(0.25 + 8 * memory.round_trip):
                try:
                    if memory.pair:
                        return await direct.dial_pair(call, memory.pair, Turn())
                    assert memory.sighting
                    won = await DIAL[memory.method](call, memory.sighting, Turn())
                except PortClosedError:
                    raise
                except OSError:
                    pass
                else:
                    if now > memory.recheck_at and (better := methods[: methods.index(memory.method)]):
                        memory.recheck_at = float("inf")
                        self._node.nursery.start_soon(self._recheck, address, memory, better)
                    return won
        self._memories.pop(key, None)
        return None

    async def _recheck(self, address: Address, memory: _Memory, better: Sequence[Method]) -> None:
        """See whether a better method works by now, giving each all the time that it may take."""
        hello = Hello(self._node.name, address.name, None, PROBE_PORT)
        with suppress(OSError), trio.move_on_after(self._node.settings.timeouts.connect):
            (
                await self._race(Call(self._node, hello, Attempts(), memory.round_trip), address, better)
            ).close()
        memory.recheck_delay = min(2 * memory.recheck_delay, 60)
        memory.recheck_at = trio.current_time() + memory.recheck_delay

    async def _race(self, call: Call, address: Address, methods: Sequence[Method]) -> Won:
        sighting: Sighting | None = None
        unknown: ConnectError | None = None

        async def by_name(turn: Turn) -> Won:
            nonlocal sighting, unknown
            uplink, tried = self._node.uplink, None
            while True:
                try:
                    sighting = await uplink.find(address.name)
                except ConnectError as error:
                    unknown = error
                    raise
                # Another race is worth it only if either node has moved to another router meanwhile.
                if tried == (tried := (sighting.place, uplink.attachment)):
                    raise ConnectError("no method got through")
                try:
                    return await race_methods(call.to(sighting), sighting, methods)
                except PortClosedError:
                    raise
                except OSError:
                    continue

        by_address: Contender[Won] = partial(direct.dial_any, call, leading_there(address.endpoints))
        try:
            if address.endpoints and Method.DIRECT in methods:
                won = await race([contender] for contender in (by_address, by_name))
            else:
                won = await by_name(Turn())
        except PortClosedError:
            raise
        except OSError:
            if unknown and address.endpoints:
                raise ConnectError(f"it doesn't answer at its addresses, and {unknown.reason}") from None
            if unknown:
                call.attempts.extend(unknown.attempts)
            advice = f"no method got through; 'gridnet doctor {address.name}' says what would help"
            raise unknown or ConnectError(advice) from None
        self._remember(address, won, sighting)
        return won

    def _remember(self, address: Address, won: Won, sighting: Sighting | None) -> None:
        now = trio.current_time()
        round_trip = min(1, max(won.round_trip, sighting.round_trip if sighting else 0))
        self._memories[address.name, address.endpoints] = _Memory(
            won.method, won.pair, sighting, round_trip, interfaces(), now + MEMORY_SECONDS, now + 1
        )
        if won.pair:
            self._node.pair_to_node[address.name] = won.pair


async def race_methods(call: Call, sighting: Sighting, methods: Sequence[Method]) -> Won:
    """Each method starts when the one before has failed, or has been silent for a few round trips."""
    # A relay is slower for as long as it lasts, so it also waits for paths that are merely slow to start.
    relay_from = trio.current_time() + 0.15 + 4 * call.round_trip
    under_way: set[Method] = set()
    failed = Changes()

    async def contend(method: Method, turn: Turn) -> Won:
        if method is Method.RELAY:
            with trio.move_on_at(relay_from):
                while under_way:
                    await failed.wait()
        under_way.add(method)
        try:
            return await DIAL[method](call, sighting, turn)
        finally:
            under_way.remove(method)
            failed.announce()

    return await race([partial(contend, method)] for method in methods)
