"""Reaching a router over one SSH login, which forwards a socket that only this user can open."""

import socket
import subprocess
import tempfile
from pathlib import Path

import trio

from gridnet.address import SshAddress
from gridnet.errors import SshError
from gridnet.logs import log, printable
from gridnet.tasks import Backoff, Changes
from gridnet.transport import sockets

_OPTIONS = (
    "ExitOnForwardFailure=yes",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "ClearAllForwardings=no",
    "ControlPath=none",  # a shared master would keep the forward after we have gone
    "ForkAfterAuthentication=no",
    "LogLevel=INFO",  # the level at which ssh says why a forward failed
)
# ssh would outlive a parent that is killed. This shell ends it when the parent's end of stdin closes.
_TETHER = 'exec 3<&0; "$@" & ssh=$!; { read -r _ <&3; kill $ssh; } >/dev/null 2>&1 & wait $ssh'
_STEADY_SECONDS = 30


class SshForward:
    """Logs in when first dialled, and again, with back-off, whenever the login has ended."""

    tunnelled = True

    def __init__(self, address: SshAddress, nursery: trio.Nursery) -> None:
        self._address = address
        self._nursery = nursery
        self._socket: Path | None = None
        self._ended = False
        self._complaint = ""
        self._complained = Changes()
        # Sites lock accounts after a few failed logins in a row.
        self._backoff = Backoff(1, 300)

    def __str__(self) -> str:
        return str(self._address)

    async def dial(self) -> socket.socket:
        if self._socket is None:
            folder = tempfile.TemporaryDirectory(prefix="gridnet-")
            self._socket, self._complaint, self._ended = Path(folder.name, "ssh"), "", False
            self._nursery.start_soon(self._log_in, folder)
        path = self._socket
        while not self._ended:
            try:
                with sockets.ClosedOnError(sockets.new_socket(socket.AF_UNIX)) as sock:
                    await sockets.connect(sock, str(path))
                    return sock
            except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):
                await trio.sleep(0.01)  # ssh is still logging in, perhaps waiting for a second factor
        raise SshError(f"ssh failed: {self._complaint or 'it ended without a message'}")

    async def explain(self) -> SshError:
        """Say why a connection through the forward was closed before the router answered."""
        if "open failed" not in self._complaint:
            with trio.move_on_after(0.5):
                await self._complained.wait()
        if "administratively prohibited" in self._complaint:
            return SshError(
                f"the SSH server at {self._address.destination} forbids port forwarding: "
                "ask its administrator to set AllowTcpForwarding to 'local' for you"
            )
        return SshError(
            f"the login works, but no router answers on port {self._address.router_port} there: "
            "run 'gridnet router' on that host"
        )

    async def _log_in(self, folder: tempfile.TemporaryDirectory[str]) -> None:
        started = trio.current_time()
        forward = f"{self._socket}:127.0.0.1:{self._address.router_port}"
        command = ["ssh", "-N", *(f"-o{option}" for option in _OPTIONS), "-L", forward]
        with folder:
            try:
                await self._run([*command, "--", self._address.destination])
            except OSError as error:
                self._complaint = str(error)
        self._ended = True
        log.info("the SSH login to %s ended: %s", self._address.destination, self._complaint)
        if trio.current_time() - started > _STEADY_SECONDS:
            self._backoff.reset()
        await self._backoff.wait()
        self._socket = None

    async def _run(self, command: list[str]) -> None:
        process = await trio.lowlevel.open_process(
            ["sh", "-c", _TETHER, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        assert process.stdin and process.stderr
        try:
            async with process.stdin, process.stderr:
                async for output in process.stderr:
                    if lines := output.decode(errors="replace").strip().splitlines():
                        self._complaint = printable(" ".join(lines[-2:]))
                        self._complained.announce()
        finally:
            with trio.move_on_after(2, shield=True):
                await process.wait()
