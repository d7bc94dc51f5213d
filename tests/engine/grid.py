"""A router and pool workers as real processes, for the tests of bags and of mapped groups."""

import os
import subprocess
import threading
from contextlib import suppress

import psutil
import pytest

from gridnet.transport.interfaces import interfaces
from tests.grid import RouterProcess
from tests.support import GRIDNET

PATIENCE = 120  # seconds; only a failing test waits that long


class Grid:
    def __init__(self, home):
        own = {key: value for key, value in os.environ.items() if not key.startswith("GRIDNET_")}
        forbidden = ",".join(each.host for each in interfaces())
        self.home = home
        self._environment = own | {"GRIDNET_HOME": str(home), "GRIDNET_FORBID_NETWORKS": forbidden}
        self._processes = []
        self._start("listens on", "router", "--nameserver", "--listen=127.0.0.1:0")

    def worker(self, pool, name, *options, count=1, **variables):
        """Returns once they are in the pool, as NAME-1 and so on."""
        options = f"--pool={pool}", f"--name={name}", f"--workers={count}", *options
        return self._start("serving pool", "worker", *options, **variables)

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def _start(self, ready, *arguments, **variables):
        process = subprocess.Popen(
            [*GRIDNET, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=self._environment | variables,
        )
        self._processes.append(process)
        assert any(ready in line for line in process.stdout)
        threading.Thread(target=process.communicate, daemon=True).start()
        return process


@pytest.fixture(scope="module")
def module_grid(tmp_path_factory):
    grid = Grid(tmp_path_factory.mktemp("grid"))
    yield grid
    grid.close()


@pytest.fixture
def grid(module_grid, home, monkeypatch):
    """The module's grid, with this process and its children in it."""
    monkeypatch.setenv("GRIDNET_HOME", str(module_grid.home))
    return module_grid


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def start_hub(lab):
    """A router and nameserver on the lab's internet, for all its hosts."""
    hub = lab.host("hub")
    RouterProcess(hub, options=["--nameserver"])
    lab.env["GRIDNET_ROUTERS"] = hub.address


def start_workers(pool, hosts):
    """One worker on each host, named after it. `hosts` maps each to further options."""
    processes = [
        host.popen(
            f"gridnet worker --pool {pool} --workers 1 --name {host.name} {options}", stdout=subprocess.PIPE
        )
        for host, options in hosts.items()
    ]
    for process in processes:
        assert process.stdout.readline().startswith(b"serving pool")


def bytes_through(host):
    """Received and sent on its first interface."""
    counters = host.run("cat /proc/net/dev").stdout.partition("eth0:")[2].split()
    return int(counters[0]), int(counters[8])
