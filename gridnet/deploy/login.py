"""One SSH login, kept open in the background, that carries everything between here and a site."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec import Struct

from gridnet.deploy.errors import DeployError, last_words
from gridnet.logs import printable

SSH_FAILED = 255
_OPTIONS = (
    "ControlMaster=yes",
    "ClearAllForwardings=yes",  # those in the user's configuration belong to their own sessions
    "RemoteCommand=none",
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
    "LogLevel=INFO",  # the level at which ssh says why a forward failed
)


class Login(Struct, frozen=True):
    """`folder` holds ssh's control socket and its log. Only this user can enter it."""

    folder: str

    @classmethod
    def open(cls, host: str, *, lasting: bool = True) -> Self:
        """ssh asks for passwords and second factors on the terminal, as it always does.

        Unless it is `lasting`, the login ends by itself after a minute without use.
        """
        login = cls(tempfile.mkdtemp(prefix="gridnet-"))
        options = [f"-o{option}" for option in (*_OPTIONS, f"ControlPersist={'yes' if lasting else 60}")]
        command = ["ssh", "-N", "-f", "-S", login._socket, "-E", str(login._log), *options, "--", host]
        try:
            with login._log.open("ab") as log:  # not a pipe, which a jump host's ssh would hold open
                ssh = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            if login._wait_for(ssh):
                raise DeployError(f"can't log in to {host}: {last_words(login.log())}")
        except BaseException:
            login.close()
            raise
        return login

    def is_open(self) -> bool:
        return self._is_ours() and self._control("check").returncode == 0

    def command(self, script: str) -> list[str]:
        """The arguments that run a one-line sh script there, whatever the user's own shell is."""
        # Even within quotes, csh reads a ! and fish a backslash.
        quoted = re.sub(r"['!\\]", lambda special: f"'\\{special[0]}'", script)
        return ["ssh", *self._options(), "-T", "site", f"sh -c '{quoted}'"]

    def sftp(self) -> list[str]:
        """The arguments of an sftp that reads its commands from standard input."""
        return ["sftp", *self._options(), "-q", "-b", "-", "site"]

    def forward(self, port: int) -> int:
        """Return a port on this host's loopback that leads to `port` on that one's."""
        with socket.create_server(("127.0.0.1", 0)) as vacancy:
            here: int = vacancy.getsockname()[1]
        done = self._control("forward", "-L", f"127.0.0.1:{here}:127.0.0.1:{port}")
        if done.returncode:
            raise DeployError(f"ssh can't forward a port: {last_words(done.stderr)}")
        return here

    def log(self) -> bytes:
        return self._log.read_bytes()

    def close(self) -> None:
        if self._is_ours():
            if self._control("exit").returncode == 0:
                deadline = time.monotonic() + 5
                while Path(self._socket).exists() and time.monotonic() < deadline:
                    time.sleep(0.01)
            shutil.rmtree(self.folder, ignore_errors=True)

    def _wait_for(self, ssh: "subprocess.Popen[bytes]") -> int:
        """A login that takes a while may be waiting for the user to act on something that ssh has logged."""
        try:
            with self._log.open(errors="replace") as log:
                while ssh.poll() is None:
                    with suppress(subprocess.TimeoutExpired):
                        return ssh.wait(2)
                    for line in log:
                        print(printable(line.rstrip(), 2000), file=sys.stderr)
            return ssh.wait()
        finally:
            ssh.terminate()

    @property
    def _socket(self) -> str:
        return f"{self.folder}/ssh"

    @property
    def _log(self) -> Path:
        return Path(self.folder, "log")

    def _is_ours(self) -> bool:
        """After a reboot, anyone may have made a folder of this name."""
        try:
            return os.lstat(self.folder).st_uid == os.getuid()
        except FileNotFoundError:
            return False

    def _options(self) -> list[str]:
        # If the login has ended, ssh would quietly make another, to a host called "site".
        return ["-F", os.devnull, f'-oControlPath="{self._socket}"', "-oProxyCommand=false"]

    def _control(self, *request: str) -> "subprocess.CompletedProcess[bytes]":
        command = ["ssh", *self._options(), "-O", *request, "site"]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
