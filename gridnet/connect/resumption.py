"""Finds resumable streams their next carrier. That is the dialler's job; the listener only waits."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import trio

from gridnet.address import Method
from gridnet.connect.node import Recent
from gridnet.connect.resumable import ResumableStream
from gridnet.errors import ConnectError, PortClosedError
from gridnet.tasks import Backoff, open_service_nursery
from gridnet.transport.keeper import Keeper
from gridnet.transport.stream import Stream

Redial = Callable[[Sequence[Method]], Awaitable[Stream]]


class Resumption:
    def __init__(self, keeper: Keeper, give_up_after: float) -> None:
        self._keeper = keeper
        self._give_up_after = give_up_after
        self._accepted: dict[bytes, ResumableStream] = {}
        self._awaited: Recent[bytes, bool] = Recent()  # False once begun, so that a replay revives nothing

    def expect(self, token: bytes) -> None:
        """The dialler has its stream once it is welcomed. If its pick is then lost, it comes to resume."""
        self._awaited[token] = self._awaited.get(token, token not in self._accepted)

    def knows(self, token: bytes) -> bool:
        return token in self._accepted or self._awaited.get(token, False)

    def carry(self, token: bytes, carrier: Stream) -> Stream | None:
        """Give an accepted carrier to its stream. If it is the first, return the new stream."""
        if stream := self._accepted.get(token):
            stream.switch_to(carrier)
            return None
        self._awaited[token] = False
        stream = self._accepted[token] = self._begin(carrier)
        self._keeper.see_through(partial(self._run_accepted, token, stream))
        return stream

    def dialled(self, carrier: Stream, redial: Redial, methods: Sequence[Method]) -> Stream:
        stream = self._begin(carrier)
        self._keeper.see_through(partial(_run_dialled, stream, redial, methods))
        return stream

    def _begin(self, carrier: Stream) -> ResumableStream:
        stream = ResumableStream(carrier, self._keeper, self._give_up_after)
        self._keeper.streams.add(stream)
        return stream

    async def _run_accepted(self, token: bytes, stream: ResumableStream) -> None:
        try:
            await stream.run()
        finally:
            del self._accepted[token]


async def _run_dialled(stream: ResumableStream, redial: Redial, methods: Sequence[Method]) -> None:
    async with open_service_nursery() as nursery:
        nursery.start_soon(_replace_when_lost, stream, redial, methods)
        if unrelayed := [method for method in methods if method is not Method.RELAY]:
            nursery.start_soon(_leave_relays, stream, redial, unrelayed)
        await stream.run()


async def _replace_when_lost(stream: ResumableStream, redial: Redial, methods: Sequence[Method]) -> None:
    backoff = Backoff(0.05, 2)
    while True:
        while stream.carried and trio.current_time() < (quiet_until := stream.heard + stream.patience):
            with trio.move_on_at(quiet_until):
                await stream.carrier_changed.wait()
        try:
            stream.switch_to(await redial(methods))
            backoff.reset()
        except PortClosedError as error:
            stream.fail(error.reason)
        except ConnectError:
            pass
        await backoff.wait()


async def _leave_relays(stream: ResumableStream, redial: Redial, unrelayed: Sequence[Method]) -> None:
    backoff = Backoff(2, 30)
    while True:
        while stream.path.method is not Method.RELAY:
            backoff.reset()
            await stream.carrier_changed.wait()
        await backoff.wait()
        if stream.path.method is Method.RELAY:
            with suppress(ConnectError):
                stream.switch_to(await redial(unrelayed))
