"""Running calls where they can be killed: a thread cannot be. The other half is `warden`."""

import asyncio
import pickle
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from gridnet.engine import warden
from gridnet.engine.errors import ProcessDiedError
from gridnet.engine.warden import FUNCTION, LENGTH, SHELL


class Sandbox:
    """A process that runs one call at a time. Cancelling a call kills it, and all that it started."""

    def __init__(self, control: socket.socket, kind: bytes) -> None:
        self._kind = kind
        self._control = control
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def call(self, pickled: bytes) -> bytes:
        """Call a pickled function, and return the pickle of its result, or of a `Failure`."""
        return await self._request(FUNCTION, pickled)

    async def run_shell(self, script: str, variables: dict[str, str], folder: Path, *printed: Path) -> int:
        """Run a script in `folder`, with its stdout and stderr in the two files, and return its status."""
        status = pickle.loads(await self._request(SHELL, pickle.dumps((script, variables, folder, *printed))))
        if isinstance(status, OSError):
            raise status
        return int(status)

    async def _request(self, kind: bytes, pickled: bytes) -> bytes:
        reader, writer = self._streams or await self.renew()
        try:
            writer.write(kind + LENGTH.pack(len(pickled)) + pickled)
            await writer.drain()
            return await reader.readexactly(*LENGTH.unpack(await reader.readexactly(LENGTH.size)))
        except (EOFError, ConnectionError):
            await self.renew()
            raise ProcessDiedError("the task's process crashed, exited or was killed") from None
        except asyncio.CancelledError:
            await self.renew()
            raise

    async def renew(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Return once the old process and its descendants are gone, and a new one is ready."""
        self.close()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [self._kind], [theirs.fileno()])
        reader, writer = await asyncio.open_connection(sock=ours)
        await reader.readexactly(1)
        self._streams = reader, writer
        return reader, writer

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None


@asynccontextmanager
async def open_sandbox(folder: Path, for_functions: bool = False) -> AsyncIterator[Sandbox]:
    """When the block ends or this process dies, the sandbox's processes are killed and `folder` removed."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", warden.__file__, str(folder), *sys.path]
        process = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True)
    sandbox = Sandbox(ours, FUNCTION if for_functions else SHELL)
    try:
        await sandbox.renew()
        yield sandbox
    finally:
        sandbox.close()
        ours.close()
        await asyncio.to_thread(process.wait)
