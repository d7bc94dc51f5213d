"""A machine of the lab: its interfaces, and the processes that run on it."""

import functools
import os
import shlex
import signal
import socket
import struct
import subprocess
import sys
import time
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gridnet.lab import policies
from gridnet.lab.calls import DEFAULT_TIMEOUT, Call
from gridnet.lab.errors import LabError
from gridnet.lab.keeper import Keeper
from gridnet.lab.link import Link
from gridnet.lab.namespace import Namespace, replace_table
from gridnet.lab.network import Network

Command = str | Sequence[object]
Environment = Mapping[str, object]

# A netlink request, acknowledged, to delete every tracked connection: IPCTNL_MSG_CT_DELETE with no filter.
FLUSH_CONNTRACK = struct.pack("=IHHII4x", 20, 0x0102, 0x5, 0, 0)
NETLINK_NETFILTER = 12


class Host(Namespace):
    """A machine with its own network stack, hostname and mounts. Files and process ids are the real one's.

    `env` is added to the environment of its processes; a value of None removes a variable.
    """

    def __init__(self, keeper: Keeper, name: str, lab_env: dict[str, object]) -> None:
        super().__init__(keeper, name)
        self.env: ChainMap[str, object] = ChainMap({}, lab_env)
        self.links: list[Link] = []
        self._calls: list[Call] = []  # kept, so that one whose result nobody wants runs on
        self.ip("link set lo up")

    @property
    def link(self) -> Link:
        """The first interface."""
        if not self.links:
            raise LabError(f"{self.name} is on no network: attach it to one")
        return self.links[0]

    @property
    def address(self) -> str:
        """The first address of the first interface. It is also what the host's name resolves to."""
        return self.link.address

    @property
    def address6(self) -> str:
        for link in self.links:
            for address in link.addresses:
                if ":" in address:
                    return address
        raise LabError(f"{self.name} has no IPv6 address: make the lab with Lab(ipv6=True)")

    def attach(self, network: Network, address: str | None = None, *, name: str | None = None) -> Link:
        """Adds an interface on `network`: eth0, eth1 and so on, with the next free address by default."""
        self.links.append(Link(self, network, name or f"eth{len(self.links)}", address))
        if len(self.links) == 1:
            self._keeper.ask("add_name", self.name, self.address)
        return self.links[-1]

    def firewall(self, policy: policies.Policy, link: Link | None = None) -> None:
        """Guards the host against `link`, by default its first. Replaces the policy it had."""
        self.nft(replace_table("inet firewall", policies.filter_chains(policy, (link or self.link).name)))
        if isinstance(policy, policies.Firewall):
            self.sysctl(policies.tracking_settings(policy))

    def forget_connections(self) -> None:
        """Flushes the table of tracked connections, as a firewall or NAT does when it restarts."""
        with self.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER) as netlink:
            netlink.send(FLUSH_CONNTRACK)
            if code := -struct.unpack_from("=i", netlink.recv(4096), 16)[0]:
                raise LabError(f"can't flush the connections of {self.name}: {os.strerror(code)}")

    def set_file(self, path: str | Path, text: str) -> None:
        """Gives an existing file, such as /etc/hosts or resolv.conf, other contents on this host only."""
        if not Path(path).is_file():
            raise LabError(f"there is no file {path}: set_file only covers one that exists")
        self._keeper.ask("set_file", self._descriptors, str(Path(path).absolute()), text)

    def command(self, command: Command, cwd: str | Path | None = None) -> list[str]:
        """The arguments that run `command` on this host, for any way of starting a process.

        A string is split into words as a shell would, and nothing in it is expanded.
        """
        words = shlex.split(command) if isinstance(command, str) else map(str, command)
        others = [f"--mount={self.namespace_path('mnt')}", f"--uts={self.namespace_path('uts')}"]
        # Entering a mount namespace moves a process to its root.
        go_back = [
            "/bin/sh",
            "-c",
            'cd "$1" && shift && exec "$@"',
            self.name,
            str(Path(cwd or "").absolute()),
        ]
        return [*self._enter(), *others, *go_back, *words]

    def environment(self, env: Environment | None = None) -> dict[str, str]:
        """This process's environment without its unreachable proxies, then `self.env` and `env`."""
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path(), "/usr/sbin", "/sbin"])
        merged = {**inherited, "PATH": path, **self.env, **(env or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def popen(
        self,
        command: Command,
        *,
        env: Environment | None = None,
        cwd: str | Path | None = None,
        **options: Any,
    ) -> "subprocess.Popen[Any]":
        """Starts a command, like `subprocess.Popen`. The pid is the command's own. It ends with the lab."""
        return self._adopt(self.command(command, cwd), env=self.environment(env), **options)

    def run(
        self,
        command: Command,
        *,
        check: bool = True,
        timeout: float | None = DEFAULT_TIMEOUT,
        input: str | bytes | None = None,
        **options: Any,
    ) -> "subprocess.CompletedProcess[Any]":
        """Runs a command to its end, like `subprocess.run`, but checks it and captures text by default."""
        pipe = subprocess.PIPE
        options = {"stdin": pipe, "stdout": pipe, "stderr": pipe, "text": True, **options}
        process = self.popen(command, **options)
        process.args = str(command)  # errors name the command, not its wrapping
        try:
            output = process.communicate(input, timeout)
            done = subprocess.CompletedProcess(process.args, process.returncode, *output)
            if check:
                done.check_returncode()
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            printed = "".join(map(os.fsdecode, filter(None, [error.stdout, error.stderr])))
            error.add_note(f"On {self.name}, it printed:\n{printed}")
            raise
        finally:
            process.kill()
            process.wait()
        return done

    def start(self, function: Callable[..., object], *args: object, env: Environment | None = None) -> Call:
        """Starts `function(*args)` in a new Python process. An async function runs under trio."""
        call = Call(functools.partial(self.popen, env=env), self.name, (function, *args))
        self._calls = [*(each for each in self._calls if each.process.poll() is None), call]
        return call

    def call(
        self,
        function: Callable[..., object],
        *args: object,
        env: Environment | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> Any:
        """Like `start`, but waits, and returns the function's result or raises its exception."""
        call = self.start(function, *args, env=env)
        try:
            result = call.result(timeout)
            call.process.wait(timeout)  # its exit handlers may have data to deliver
            return result
        finally:
            call.kill()

    def wait_for_port(self, port: int, timeout: float = 30) -> None:
        """Waits until something on this host listens on a TCP port, without connecting to it."""
        deadline = time.monotonic() + timeout
        while not self._keeper.ask("is_listening", self._descriptors, port):
            if time.monotonic() > deadline:
                raise TimeoutError(f"nothing listens on port {port} of {self.name} after {timeout:g} s")
            time.sleep(0.01)

    def kill(self) -> None:
        """Kills every process on this host, daemons included."""
        self._keeper.ask("kill_all", [self._descriptors])

    def freeze(self) -> None:
        """Stops every process on this host until `thaw`. Its kernel still answers."""
        self._keeper.ask("signal_all", [self._descriptors], signal.SIGSTOP)

    def thaw(self) -> None:
        self._keeper.ask("signal_all", [self._descriptors], signal.SIGCONT)
