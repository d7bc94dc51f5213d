"""Starts what routes are made of. A driver runs on the near host, and all else on the far one."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from gridnet.lab import Lab
from tests.sshd import open_sshd
from tools.benchmarks.streams.processes import RouteError, free_port, is_listening, open_process

ROOT = Path(__file__).parents[3]
GRIDNET = [sys.executable, "-m", "gridnet"]
LIBP2P_PYTHON = ROOT / ".venv/libp2p/bin/python"

# Without its capabilities, root is held to an ordinary user's quota of pipes.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []

_HAPROXY = """
global
    maxconn 6000
    maxpipes 1000
    tune.pipesize 1048576
defaults
    mode tcp
    option splice-request
    option splice-response
    timeout connect 1m
    timeout client 1h
    timeout server 1h
"""


@contextmanager
def open_rig(round_trip=0):
    """On one host of a lab or, given a round trip in seconds, on two that lie so far apart."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        lab = stack.enter_context(Lab())
        near = far = lab.host("far")
        if round_trip:
            near = lab.site("home", delay=round_trip / 2).host("near")
        else:  # gridnet chooses this for itself on loopback, so its peers get it too
            far.sysctl({"net.ipv4.tcp_congestion_control": "reno"})
        yield Rig(stack, folder, near, far)


class Rig:
    def __init__(self, stack, folder, near, far):
        self.near, self.far = near, far
        self.router_prefix = []
        self._stack, self._folder = stack, folder
        self._numbers = itertools.count()
        self._made = {}

    def once(self, make, *args):
        """What `make(rig, *args)` returned the first time."""
        if (make, args) not in self._made:
            self._made[make, args] = make(self, *args)
        return self._made[make, args]

    def forget(self, make):
        self._made.pop((make, ()), None)

    def start(self, host, label, command, env=None):
        log = self._folder / f"{label}-{next(self._numbers)}.log"
        env = {"GRIDNET_HOME": str(self._folder / "home"), "PYTHONPATH": str(ROOT), **(env or {})}
        return self._stack.enter_context(open_process(host, command, log, env))

    def server(self, interface, env=None, **options):
        """A process with the `address` that it listens on."""
        process = self._end(self.far, interface, "serve", env, {"host": self.far.address, **options})
        process.address = process.result()
        return process

    def driver(self, interface, target, env=None, **options):
        process = self._end(self.near, interface, "drive", env, {"target": target, **options})
        process.result()
        return process

    def _end(self, host, interface, role, env, options):
        python = LIBP2P_PYTHON if interface.startswith("libp2p") else sys.executable
        if not Path(python).exists():
            raise RouteError("py-libp2p is not installed: tools/benchmark does that")
        if interface.startswith("dask"):  # as Dask's nannies start their workers
            env = {**(env or {}), "MALLOC_TRIM_THRESHOLD_": "65536"}
        command = [python, "-m", f"{__package__}.ends", interface, role, json.dumps(options)]
        return self.start(host, f"{interface}-{role}", command, env)

    def router(self, number):
        """Each is linked to the one before it."""
        return self.once(Rig._router, number)

    def _router(self, number):
        address = f"{self.far.address}:{free_port(self.far)}"
        peer = ["--peer", self.router(number - 1).address] if number > 1 else []
        command = [
            *self.router_prefix,
            *GRIDNET,
            "router",
            "--name",
            f"r{number}",
            "--listen",
            address,
            *peer,
        ]
        process = self.start(self.far, "router", command)
        process.wait_until(lambda: "listens on" in process.log())
        process.address = address
        return process

    def grid(self, routers=0):
        """The environment of a node whose streams cross that many routers, to a node of the first."""
        relayed = {"GRIDNET_METHODS": "relay"} if routers else {}
        return {"GRIDNET_ROUTERS": self.router(max(routers, 1)).address, **relayed}

    def forward(self, target, routers):
        """The local address of `gridnet forward`, which leads through `gridnet expose` to `target`."""
        name, service = f"exposed-{next(self._numbers)}", "{}:{}".format(*target)
        self.start(self.far, "expose", [*GRIDNET, "expose", name, f"7={service}"], self.grid()).line()
        command = [*GRIDNET, "forward", "0", f"{name}:7"]
        host, port = (
            self.start(self.near, "forward", command, self.grid(routers)).line().split()[1].split(":")
        )
        return host, int(port)

    def ssh(self, target, jumps):
        """The local address of `ssh -L`, which leads past that many jump hosts to `target`."""
        last, *earlier = (self.once(Rig._sshd, number) for number in range(jumps + 1))
        port, through = free_port(self.near), ",".join(f"{each.address}:{each.port}" for each in earlier)
        forwarding = "{}:{}:{}:{}".format(self.near.address, port, *target)
        # With -N, OpenSSH would leave Nagle's algorithm on; so an idle command runs instead.
        command = last.ssh(f"-J{through or 'none'}", "-L", forwarding, "-p", last.port, last.address)
        self.start(self.near, "ssh", [*command, "echo ready; exec cat"]).line()
        return self.near.address, port

    def _sshd(self, number):
        options = ["Ciphers=aes128-gcm@openssh.com"]  # the fastest that OpenSSH has
        return self._stack.enter_context(
            open_sshd(self._folder, self.far, port=free_port(self.far), options=options)
        )

    def haproxy(self, *targets):
        """An address for each target, on one haproxy."""
        ports, text = [free_port(self.far) for _ in targets], _HAPROXY
        for port, (host, to) in zip(ports, targets, strict=True):
            text += f"listen to-{to}\n    bind {self.far.address}:{port}\n    server only {host}:{to}\n"
        config = self._folder / f"haproxy-{ports[0]}.cfg"
        config.write_text(text)
        command = [shutil.which("haproxy") or "/usr/sbin/haproxy", "-db", "-f", config]
        self.start(self.far, "haproxy", command).wait_until(lambda: is_listening(self.far, ports[-1]))
        return [(self.far.address, port) for port in ports]

    @cached_property
    def certificate(self):
        file = str(self._folder / "tls.pem")
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=benchmark"
        subprocess.run([*request.split(), "-keyout", file, "-out", file], check=True, capture_output=True)
        return file
