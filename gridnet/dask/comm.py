"""One connection, as Dask sees it."""

import asyncio
from collections.abc import Awaitable
from typing import Any

from distributed.comm.core import Comm, CommClosedError
from distributed.comm.utils import from_frames, to_frames
from distributed.protocol.utils import BIG_BYTES_SHARD_SIZE

from gridnet.dask.frames import FrameProtocol

PREFIX = "gridnet://"


def dask_address(name: tuple[str, int]) -> str:
    return f"{PREFIX}{name[0]}:{name[1]}"


class GridnetComm(Comm):
    def __init__(self, protocol: FrameProtocol, deserialize: bool) -> None:
        super().__init__(deserialize=deserialize)
        self._protocol = protocol
        self._transport = protocol.transport
        self._loop = asyncio.get_running_loop()
        self._closed = False
        self._local_addr = dask_address(self._transport.get_extra_info("sockname"))
        self._peer_addr = dask_address(self._transport.get_extra_info("peername"))

    def __del__(self) -> None:
        if not self._transport.is_closing() and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._transport.close)

    @property
    def local_address(self) -> str:
        return self._local_addr

    @property
    def peer_address(self) -> str:
        return self._peer_addr

    @property
    def extra_info(self) -> dict[str, Any]:
        path = self._transport.get_extra_info("path")
        return {"method": str(path.method), "routers": list(path.routers)}

    async def read(self, deserializers: Any = None) -> Any:
        if self._closed:
            raise CommClosedError(f"in {self}: the connection is closed")
        try:
            frames = await self._protocol.receive()
        except BaseException as error:
            self.abort()  # after a cancellation too: part of a message may be gone
            if isinstance(error, EOFError):
                raise CommClosedError(f"in {self}: {error}") from None
            raise
        return await from_frames(  # type: ignore[no-untyped-call]
            frames,
            deserialize=self.deserialize,
            deserializers=deserializers,
            allow_offload=self.allow_offload,
        )

    async def write(self, msg: Any, serializers: Any = None, on_error: str = "message") -> int:
        self._check_writable()
        frames = await to_frames(  # type: ignore[no-untyped-call]
            msg,
            allow_offload=self.allow_offload,
            serializers=serializers,
            on_error=on_error,
            context={"sender": self.local_info, "recipient": self.remote_info, **self.handshake_options},
            frame_split_size=BIG_BYTES_SHARD_SIZE,
        )
        try:
            size = self._protocol.send(frames)
        except BaseException:
            self.abort()
            raise
        self._check_writable()
        return size

    def close(self) -> Awaitable[object]:  # type: ignore[override]
        """Takes effect at the call, because Dask doesn't always await it."""
        self._closed = True
        self._transport.close()
        return asyncio.shield(self._protocol.lost)

    def abort(self) -> None:
        if not self._closed:
            self._closed = True
            self._transport.abort()

    def closed(self) -> bool:
        return self._closed or self._protocol.is_spent()

    def _check_writable(self) -> None:
        if self._transport.is_closing():
            raise CommClosedError(f"in {self}: the connection is closed")
