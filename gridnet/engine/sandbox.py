"""Running calls where they can be killed: a thread cannot be. The other half is `warden`."""

import asyncio
import pickle
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from gridnet.engine.errors import ProcessDiedError
from gridnet.engine.warden import LENGTH, run_shell
from gridnet.pool import Failure

_WARDEN = "import sys, gridnet.engine.warden as warden; warden.main(*sys.argv[1:])"


class Sandbox:
    """A process that runs one call at a time. It is replaced when a call is cancelled or kills it."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def call(self, pickled: bytes) -> bytes:
        """Call a pickled function, and return the pickle of its result, or of a `Failure`.

        Cancelling this kills the call and every process it started.
        """
        reader, writer = self._streams or await self.renew()
        try:
            writer.write(LENGTH.pack(len(pickled)) + pickled)
            await writer.drain()
            return await reader.readexactly(*LENGTH.unpack(await reader.readexactly(LENGTH.size)))
        except (EOFError, ConnectionError):
            await self.renew()
            raise ProcessDiedError("the task's process crashed, exited or was killed") from None
        except asyncio.CancelledError:
            await self.renew()
            raise

    async def run_shell(self, script: str, variables: dict[str, str], folder: Path, *printed: Path) -> int:
        """Run a script in `folder`, with its stdout and stderr in the two files, and return its status."""
        status = pickle.loads(
            await self.call(pickle.dumps(partial(run_shell, script, variables, folder, *printed)))
        )
        if isinstance(status, Failure):
            raise status.exception()
        return int(status)

    async def renew(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Return once the old process and its descendants are gone, and a new one is ready."""
        self.close()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"!"], [theirs.fileno()])
        reader, writer = await asyncio.open_connection(sock=ours)
        await reader.readexactly(1)
        self._streams = reader, writer
        return reader, writer

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None


@asynccontextmanager
async def open_sandbox(folder: Path) -> AsyncIterator[Sandbox]:
    """When the block ends or this process dies, the sandbox's processes are killed and `folder` removed."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", "-c", _WARDEN, str(folder), *sys.path]
        warden = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True)
    sandbox = Sandbox(ours)
    try:
        await sandbox.renew()
        yield sandbox
    finally:
        sandbox.close()
        ours.close()
        await asyncio.to_thread(warden.wait)
