"""Simulations in the lab, with leaves that sleep and a site's workers sharing a few processes.

Cluster-aware against plain random stealing, with 50 ms between sites; and 960 workers at five sites.
Efficiency is the leaves' time over workers times the length of the run.
"""

import math
import statistics
import subprocess
from contextlib import contextmanager

from gridnet.lab import Lab
from gridnet.local import open_pool
from tools.benchmarks.scorecard import main, score
from tools.benchmarks.steal_simulation import host_command, simulate
from tools.benchmarks.targets import AtLeast

GRID5000 = {"orsay": 424, "bordeaux": 92, "rennes-opteron": 120, "rennes-xeon": 128, "sophia": 196}
PER_PROCESS = 64
READIED_PER_SECOND = 40  # workers share cores, so they can't all connect at once before the run


@contextmanager
def open_sites(sizes, round_trip):
    """A router at each site, and the workers. Yields the master's host, which is at the first site."""
    with Lab() as lab:
        hosts = [lab.site(name, delay=round_trip / 4).host(f"{name}-nodes") for name in sizes]
        hosts[0].run("gridnet init")
        for host, name in zip(hosts, sizes, strict=True):
            role = "--nameserver" if host is hosts[0] else f"--peer {hosts[0].address}:17878"
            host.popen(
                f"gridnet router --name {name} {role}", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            host.wait_for_port(17878)
            host.env["GRIDNET_ROUTERS"] = f"{host.address}:17878"
        for host, (name, size) in zip(hosts, sizes.items(), strict=True):
            processes = math.ceil(size / PER_PROCESS)
            for process in range(processes):
                count = len(range(process, size, processes))
                host.popen(host_command("sites", name, count), stdout=subprocess.DEVNULL)
        yield hosts[0]


async def master(workers, seconds, leaf, modes):
    results = []
    async with open_pool("sites", max_connections=2 * workers, timeout=120) as pool:
        await pool.wait_for(workers + 1)
        for cluster_aware in modes:
            useful, run = await simulate(
                pool,
                int(workers * seconds / leaf),
                leaf,
                workers / READIED_PER_SECOND,
                cluster_aware=cluster_aware,
            )
            results.append((useful / (workers * run.seconds), run))
    return results


def cluster_awareness():
    with open_sites(dict.fromkeys("abcd", 8), round_trip=0.05) as host:
        results = host.call(master, 32, 3, 0.02, [True, False] * 5, timeout=600)
    print("simulation: 32 workers at four sites, 50 ms round trip, 3 s of work each")
    medians = []
    for name, runs in (("cluster-aware", results[::2]), ("plain random", results[1::2])):
        medians.append(statistics.median(efficiency for efficiency, _ in runs))
        crossings = statistics.median(run.total.wide_area_messages for _, run in runs)
        print(f"  {name}: {medians[-1]:.1%} efficient, {crossings:,.0f} wide-area messages")
    score("cluster-aware against plain", medians[0] / medians[1], AtLeast(1), "x")


def scale(seconds=600, leaf=0.6):
    """The paper's run had jobs of about this size, and took 1,516 s."""
    with open_sites(GRID5000, round_trip=0.01) as host:
        [(efficiency, run)] = host.call(master, 960, seconds, leaf, [True], timeout=600 + 2 * seconds)
    print(run)
    score(f"simulation, {leaf} s leaves, {run.seconds:.1f} s: efficiency", 100 * efficiency, AtLeast(95), "%")


if __name__ == "__main__":
    main(__doc__, cluster_awareness, scale)
