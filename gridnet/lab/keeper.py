"""The owner's handle on the process that holds a lab's namespaces."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from gridnet.lab.errors import LabError, LabUnavailableError

PACKAGES = {"ip": "iproute2", "tc": "iproute2", "nft": "nftables", "nsenter": "util-linux"}
NO_NAMESPACES = (
    "the lab needs network namespaces, and this machine refuses them ({cause}). Run as root, or allow user "
    "namespaces: `sysctl user.max_user_namespaces=10000`, and on Ubuntu "
    "`sysctl kernel.apparmor_restrict_unprivileged_userns=0`. A container needs `--privileged`"
)


def script_command(name: str) -> list[str]:
    """The command for one of this package's scripts, which need only the standard library."""
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name(name))]


def find_tools() -> dict[str, str]:
    if sys.platform != "linux":
        raise LabUnavailableError("the lab needs Linux's network namespaces: run it in a Linux machine or VM")
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    found = {tool: place for tool in PACKAGES if (place := shutil.which(tool, path=path))}
    if missing := [tool for tool in PACKAGES if tool not in found]:
        packages = " ".join(sorted({PACKAGES[tool] for tool in missing}))
        raise LabUnavailableError(
            f"the lab needs {', '.join(missing)}: `apt install {packages}`, or the like"
        )
    return found


class Keeper:
    """Starts the keeper process and passes it requests, from any thread."""

    def __init__(self) -> None:
        self.tools = find_tools()
        self.children: list[subprocess.Popen[Any]] = []
        self._lock = threading.Lock()
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            # In a session of its own, so that what kills the owner's process group leaves it to clean up.
            self._process = subprocess.Popen(
                [*script_command("keeper_process.py"), str(os.getpid())],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        try:
            self.unprivileged: bool = self.ask("begin")
        except LabError as error:
            self.close()
            raise LabUnavailableError(NO_NAMESPACES.format(cause=error)) from None

    @property
    def folder(self) -> str:
        """Where /proc shows the keeper, and so its namespaces."""
        self._check_open()
        return f"/proc/{self._process.pid}"

    def ask(self, method: str, *arguments: object) -> Any:
        with self._lock:
            self._check_open()
            self._channel.send(json.dumps([method, *arguments]).encode())
            message, descriptors, _, _ = socket.recv_fds(self._channel, 4096, 1)
        if descriptors:
            os.set_inheritable(descriptors[0], False)
            return socket.socket(fileno=descriptors[0])
        reply = json.loads(message or '{"error": "the process that holds the lab has died"}')
        if "error" in reply:
            raise LabError(reply["error"])
        return reply["result"]

    def close(self) -> None:
        for child in self.children:  # these may not have reached their namespaces yet
            child.kill()
        self._process.terminate()
        self._process.wait()
        self._channel.close()
        while self.children:
            child = self.children.pop()
            child.wait()
            for pipe in filter(None, (child.stdin, child.stdout, child.stderr)):
                with suppress(BrokenPipeError):
                    pipe.close()

    def _check_open(self) -> None:
        if self._process.poll() is not None:
            raise LabError("this lab is closed")
