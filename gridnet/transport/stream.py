"""Trio's stream contract, over a plain socket."""

import operator
import sys
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TypeVar

import trio
from trio.lowlevel import (
    cancel_shielded_checkpoint,
    checkpoint,
    checkpoint_if_cancelled,
    wait_readable,
    wait_writable,
)

from gridnet.address import Path
from gridnet.errors import ProtocolError
from gridnet.transport.conduits import BATCH, Buffer, Conduit, flat_view
from gridnet.transport.keeper import Keeper
from gridnet.transport.polling import Poller

T = TypeVar("T")


class Stream(trio.abc.HalfCloseableStream):
    """A connection to the node named `peer`, along `path`.

    `aclose` and `send_eof` end it cleanly. If it is cut, or closed by cancellation, the other end gets
    `trio.BrokenResourceError` after the data that did arrive. A cancelled `send_all` breaks it.
    """

    peer: str
    path: Path

    @abstractmethod
    async def receive_some(self, max_bytes: int | None = None) -> bytes: ...

    async def receive_into(self, buffer: bytearray | memoryview) -> int:
        """Like `receive_some`, but into `buffer`. Returns the number of bytes, which is 0 at a clean end."""
        with _room_in(buffer) as room:
            data = await self.receive_some(len(room))
            room[: len(data)] = data
        return len(data)

    @abstractmethod
    def close(self, *, clean: bool) -> None:
        """Close at once. What was sent is still delivered, followed by a clean end or by an error."""

    async def aclose(self) -> None:
        cancelled = trio.current_effective_deadline() == -float("inf")
        self.close(clean=not cancelled or _handler_returned())
        await checkpoint()

    def _broken(self, cause: object) -> trio.BrokenResourceError:
        return trio.BrokenResourceError(f"the connection to {self.peer} is broken: {cause}")


def _room_in(buffer: bytearray | memoryview) -> memoryview:
    view = memoryview(buffer)
    if view.readonly or not view.nbytes:
        raise ValueError("the buffer must be writable, with room for at least 1 byte")
    return view.cast("B")


def _handler_returned() -> bool:
    """`trio.serve_listeners` closes by cancellation even after a handler that ended well."""
    closer = sys._getframe(2).f_back
    return closer is not None and closer.f_globals is trio.serve_listeners.__globals__ and not sys.exception()


class SocketStream(Stream):
    """An ordinary stream: one conduit, driven by trio."""

    def __init__(self, conduit: Conduit, keeper: Keeper, peer: str, path: Path) -> None:
        self.peer = peer
        self.path = path
        self.conduit = conduit
        self._keeper = keeper
        self._sending = self._receiving = self._closed = False
        self._torn = False  # part of a write went out, so nothing may follow it
        self._clogged = self._answer_due = False
        self._poller = Poller(hopeless=bool(path.routers))
        keeper.watch(conduit.sock)
        keeper.streams.add(self)

    async def send_all(self, data: Buffer) -> None:
        self._start_sending()
        try:
            await checkpoint_if_cancelled()
            if self._clogged:
                await self._wait_writable()
            view = flat_view(data)
            self._torn = True
            while view:
                if unsent := self.conduit.send(view[:BATCH]):
                    await self._flush(unsent)
                if view := view[BATCH:]:
                    await checkpoint()  # let other tasks run
                    self._check_open()
            self._torn, self._answer_due = False, True
            await cancel_shielded_checkpoint()
        except OSError as error:
            raise self._broken(error) from error
        finally:
            self._stop_sending()

    async def send_eof(self) -> None:
        if self.conduit.sent_end and not self._closed and not self._torn and not self._sending:
            await checkpoint()
            return
        self._start_sending()
        try:
            await checkpoint()
            self._check_open()
            self._torn = True
            await self._flush(self.conduit.send_end())
            self._torn = False
        except OSError as error:
            raise self._broken(error) from error
        finally:
            self._stop_sending()

    async def wait_send_all_might_not_block(self) -> None:
        self._start_sending()
        try:
            self._clogged = True
            await self._wait_writable()
        finally:
            self._stop_sending()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        if max_bytes is None:
            max_bytes = BATCH
        elif operator.index(max_bytes) < 1:
            raise ValueError("max_bytes must be at least 1")
        return await self._receive(partial(self.conduit.receive, max_bytes))

    async def receive_into(self, buffer: bytearray | memoryview) -> int:
        with _room_in(buffer) as room:
            return await self._receive(partial(self.conduit.receive_into, room))

    async def _receive(self, receive: Callable[[], T]) -> T:
        if self._receiving:
            raise trio.BusyResourceError("another task is receiving on this stream")
        self._receiving = True
        try:
            self._check_open()
            answer_due, self._answer_due = self._answer_due, False
            if not self.conduit.drained:
                await checkpoint()
            elif answer_due and self._poller.is_worth_trying():
                since = perf_counter()  # if other tasks have work to do, they use the time up
                await checkpoint()
                self._check_open()
                if (data := self._poller.poll(receive, since)) is not None:
                    return data
            else:
                await wait_readable(self.conduit.sock)
            while True:
                self._check_open()
                try:
                    return receive()
                except BlockingIOError:
                    pass
                await wait_readable(self.conduit.sock)
        except (OSError, ProtocolError) as error:
            raise self._broken(error) from error
        finally:
            self._receiving = False

    def close(self, *, clean: bool) -> None:
        if not self._closed:
            self._keeper.close_conduit(self.detach(), clean=clean and not self._torn)

    def detach(self) -> Conduit:
        """Hand the connection over, to be driven without trio. The stream counts as closed afterwards."""
        self._check_open()
        self._closed = True
        self._keeper.streams.discard(self)
        trio.lowlevel.notify_closing(self.conduit.sock)
        return self.conduit

    def _start_sending(self) -> None:
        if self._sending:
            raise trio.BusyResourceError("another task is sending on this stream")
        if self._closed or (self.conduit.sent_end and not self._torn):
            raise trio.ClosedResourceError("this stream is closed for sending")
        if self._torn:
            raise self._broken("an earlier send failed or was cancelled")
        self._sending = True

    def _stop_sending(self) -> None:
        self._sending = False
        if self._torn and not self._closed:
            self.conduit.tear()

    async def _flush(self, unsent: Buffer) -> None:
        while unsent:
            await self._wait_writable()
            unsent = self.conduit.flush(unsent)

    async def _wait_writable(self) -> None:
        await wait_writable(self.conduit.sock)
        self._clogged = False
        self._check_open()

    def _check_open(self) -> None:
        if self._closed:
            raise trio.ClosedResourceError("this stream is closed")
