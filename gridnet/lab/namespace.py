"""One network stack of a lab, and the tools that configure it."""

import socket
import subprocess
from collections.abc import Mapping
from typing import Any

from gridnet.lab.errors import LabError
from gridnet.lab.keeper import Keeper

# A new namespace inherits some of these from the machine; a lab must behave the same everywhere.
DEFAULTS = {
    "net.ipv4.ip_forward": 0,
    "net.ipv4.conf.all.rp_filter": 0,
    "net.ipv4.conf.default.rp_filter": 0,
    "net.ipv4.icmp_ratelimit": 0,
    "net.ipv4.icmp_ratemask": 0,
    "net.ipv6.icmp.ratelimit": 0,
    "net.ipv6.icmp.ratemask": "\n",
    "net.ipv6.conf.default.accept_dad": 0,
}


class Namespace:
    """A network namespace, with the mount and hostname namespaces that go with it."""

    def __init__(self, keeper: Keeper, name: str, settings: Mapping[str, object] = {}) -> None:
        self.name = name
        self._keeper = keeper
        self._descriptors: dict[str, int] = keeper.ask("create", name)
        keeper.ask("sysctl", self._descriptors, {**DEFAULTS, **settings}, True)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def __reduce__(self) -> Any:
        raise LabError(f"{self!r} can't be sent to another process: pass its .address or .name instead")

    def ip(self, *commands: str) -> str:
        """Runs `ip` commands, such as "route add blackhole 10.0.0.0/8", in one batch. Returns the output."""
        return self._configure(["ip", "-batch", "-"], "\n".join(commands))

    def tc(self, *commands: str) -> str:
        """Runs `tc` commands in one batch. Returns the output."""
        return self._configure(["tc", "-batch", "-"], "\n".join(commands))

    def nft(self, script: str) -> str:
        """Runs an nftables script, atomically. Returns the output."""
        return self._configure(["nft", "-f", "-"], script)

    def sysctl(self, settings: Mapping[str, object]) -> None:
        """Sets kernel parameters under `net.`; the others belong to the whole machine."""
        if shared := [name for name in settings if not name.startswith("net.")]:
            raise LabError(f"{shared[0]} would change the whole machine: only net.* belongs to one host")
        self._keeper.ask("sysctl", self._descriptors, dict(settings), False)

    def socket(
        self, family: int = socket.AF_INET, type: int = socket.SOCK_STREAM, proto: int = 0
    ) -> socket.socket:
        """A socket that lives on this host, for use in the calling process."""
        opened: socket.socket = self._keeper.ask("open_socket", self._descriptors, family, type, proto)
        return opened

    def namespace_path(self, kind: str = "net") -> str:
        """A file that stands for this host's "net", "mnt" or "uts" namespace."""
        return f"{self._keeper.folder}/fd/{self._descriptors[kind]}"

    def spawn(self, command: list[str], **options: Any) -> "subprocess.Popen[Any]":
        """Starts a process in the network namespace only. It ends with the lab."""
        return self._adopt([*self._enter(), *command], **options)

    def _adopt(self, command: list[str], **options: Any) -> "subprocess.Popen[Any]":
        # Its own session keeps Ctrl-C for the owner, who then ends the whole lab.
        defaults: dict[str, Any] = {"stdin": subprocess.DEVNULL, "start_new_session": True}
        process = subprocess.Popen(command, **defaults | options)
        self._keeper.children.append(process)
        return process

    def _enter(self) -> list[str]:
        command = [self._keeper.tools["nsenter"], f"--net={self.namespace_path()}"]
        if self._keeper.unprivileged:
            command += [f"--user={self._keeper.folder}/ns/user", "--preserve-credentials"]
        return command

    def _configure(self, command: list[str], script: str) -> str:
        tool, *arguments = command
        done = subprocess.run(
            [*self._enter(), self._keeper.tools[tool], *arguments],
            input=script + "\n",
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise LabError(f"{tool} failed on {self.name}: {done.stderr.strip()}\nIt was given:\n{script}")
        return done.stdout


def replace_table(table: str, body: str) -> str:
    """An nftables script that gives a table new contents, whether or not it exists."""
    return f"table {table}\ndelete table {table}\ntable {table} {{\n{body}\n}}"
