"""A laptop behind a NAT, and closed clusters that admit only SSH, each with a home folder of its own."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from gridnet.lab import Firewall, Nat
from tests.deploy.slurm import start_slurm
from tests.sshd import open_sshd
from tests.support import GRIDNET

DAEMONS = ("sshd", "munged", "slurmd", "slurmctld", "slurmscriptd")
BARE_PYTHON = Path(sys.executable).resolve()  # outside the virtual environment: it has none of the libraries


class World:
    def __init__(self, lab, folder, stack, delay):
        self.lab, self.folder, self._stack = lab, folder, stack
        self.laptop = lab.site("home", Nat(), delay=delay).host("laptop")
        self.desk = self._folder("desk")
        self.grid_home = folder / "grid"
        self.laptop.env.update(HOME=self.desk, GRIDNET_HOME=self.grid_home, TMPDIR=self._folder("tmp"))
        self.clusters, self.servers, self._sites = {}, {}, {}

    def add(self, name, *, nodes=0, python=sys.executable, sshd=(), **settings):
        """A cluster with no way out to the internet. With nodes, it has Slurm. Returns its home folder."""
        cluster = self.clusters[name] = self.lab.cluster(
            name, Firewall(open_ports=[22], outbound=[]), nodes=nodes
        )
        home, programs = self._folder(name), self._folder(f"{name}-bin")
        environment = {"HOME": home, "PATH": f"{programs}:/usr/bin:/bin"}
        if nodes:
            start_slurm(cluster, self.folder / f"{name}-slurm")
            environment["SLURM_CONF"] = cluster.frontend.env["SLURM_CONF"]
        else:
            settings = {"scheduler": "local", **settings}  # though Slurm's commands are there
        launcher = programs / f"python3.{sys.version_info.minor}"
        launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} "$@"\n')
        launcher.chmod(0o755)
        options = [*sshd, "SetEnv=" + " ".join(f"{key}={value}" for key, value in environment.items())]
        server = self._stack.enter_context(open_sshd(self.folder, cluster.frontend, options=options))
        self.servers[name], self.laptop.env["PATH"] = server, server.path
        self.set(name, **settings)
        return home

    def set(self, name, **settings):
        """Change a site in the laptop's own sites file."""
        self._sites.setdefault(name, {}).update(settings)
        self.grid_home.mkdir(mode=0o700, exist_ok=True)
        with (self.grid_home / "sites.toml").open("w") as file:
            for site, table in self._sites.items():
                print(f"[{site}]", *(f"{k} = {json.dumps(v)}" for k, v in table.items()), sep="\n", file=file)

    def gridnet(self, command, *more, check=True):
        return self.laptop.run(
            [*GRIDNET, *shlex.split(command), *more], cwd=self.desk, check=check, timeout=400
        )

    def refusal(self, command, *more):
        """What a command that has to fail says."""
        done = self.gridnet(command, *more, check=False)
        assert done.returncode and "Traceback" not in done.stderr, done
        return done.stderr

    def start(self, command, *more):
        """Start a command. The lab gives it a process group of its own, as a shell at a terminal does."""
        pipe = subprocess.PIPE
        words = [*GRIDNET, *shlex.split(command), *more]
        return self.laptop.popen(words, cwd=self.desk, stdout=pipe, stderr=pipe, text=True)

    def jobs(self, site):
        return {job["id"]: job for job in json.loads(self.gridnet("job list --json", site).stdout)}

    def processes(self):
        """The live processes on the laptop and the clusters, but for their own daemons, by their ids."""
        hosts = [
            self.laptop,
            *(host for each in self.clusters.values() for host in (each.frontend, *each.nodes)),
        ]
        networks = {Path(host.namespace_path("net")).stat().st_ino for host in hosts}
        found = {}
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if Path(f"/proc/{process.pid}/ns/net").stat().st_ino in networks:
                    command = " ".join(process.cmdline())
                    if process.name() not in DAEMONS and "keeper_process" not in command:
                        found[process.pid] = command
        return found

    def _folder(self, name):
        (self.folder / name).mkdir()
        return self.folder / name


@contextmanager
def open_world(lab, delay=0):
    # Not pytest's folder, whose name is too long for the sockets in it.
    with (
        tempfile.TemporaryDirectory(prefix="world-", ignore_cleanup_errors=True) as folder,
        ExitStack() as stack,
    ):
        world = World(lab, Path(folder), stack, delay)
        try:
            yield world
        finally:
            for pid in world.processes():
                with suppress(ProcessLookupError):
                    os.kill(pid, 9)


def wait_for_line(output, text):
    seen = []
    for line in output:
        if text in line:
            return line
        seen.append(line)
    raise AssertionError(f"no {text!r} in {seen}")
