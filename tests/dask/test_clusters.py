"""Dask's own commands and classes, unmodified."""

import subprocess
import sys

from distributed import Client, LocalCluster

from gridnet.lab import Firewall, Nat
from tests.background.fixtures import EXAMPLES, PATIENCE
from tests.grid import RouterProcess

SCHEDULER = "gridnet://sched:8786"


def test_a_local_cluster(grid):
    with (
        LocalCluster(1, 1, protocol="gridnet://", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        assert client.submit(sum, client.map(abs, range(-50, 0))).result(PATIENCE) == 1275
        assert all(
            address.startswith("gridnet://") for address in [client.scheduler.address, *client.nthreads()]
        )


def wait_for_workers(count):
    with Client(SCHEDULER, timeout=120) as client:
        client.wait_for_workers(count, timeout=120)


def paths_between_workers():
    async def paths(dask_worker, addresses):
        found = {}
        for address in set(addresses) - {dask_worker.address}:
            comm = await dask_worker.rpc.connect(address)
            found[address] = comm.extra_info["method"]
            dask_worker.rpc.reuse(address, comm)
        return found

    with Client(SCHEDULER) as client:
        names = client.run(lambda dask_worker: dask_worker.name)
        return {
            (names[source], names[target]): method
            for source, found in client.run(paths, addresses=list(names)).items()
            for target, method in found.items()
        }


def restart_one_worker_and_shut_down():
    with Client(SCHEDULER) as client:
        before = set(client.nthreads())
        client.restart_workers(["west-1"], timeout=120)
        client.wait_for_workers(len(before), timeout=120)
        (new,) = set(client.nthreads()) - before
        answer = client.submit(pow, 2, 10, workers=[new]).result()
        client.shutdown()
        return answer


def test_two_closed_clusters_and_a_client_behind_nat(lab, tmp_path):
    hub, laptop = lab.host("hub"), lab.site("home", Nat()).host("laptop")
    east, west = lab.cluster("east", Firewall(), nodes=2), lab.cluster("west", Firewall(), nodes=1)
    lab.env["DASK_TEMPORARY_DIRECTORY"] = str(tmp_path)
    RouterProcess(hub)
    laptop.env["GRIDNET_ROUTERS"] = hub.address
    for cluster in east, west:
        RouterProcess(cluster.frontend, hub)
        for host in cluster.frontend, *cluster.nodes:
            host.env["GRIDNET_ROUTERS"] = cluster.frontend.links[1].address
    with (tmp_path / "log").open("w") as log:
        output = {"stdout": log, "stderr": subprocess.STDOUT}
        commands = [east.frontend.popen(f"dask scheduler --host {SCHEDULER}", **output)] + [
            node.popen(f"dask worker {SCHEDULER} --nthreads 1 --name {node.name}", **output)
            for node in [*east.nodes, *west.nodes]
        ]
    laptop.call(wait_for_workers, 3, timeout=150)

    example = laptop.run([sys.executable, EXAMPLES / "dask_shuffle.py"], timeout=150)
    assert example.stdout == "1000 medians from 3 workers agree with pandas\n"
    paths = laptop.call(paths_between_workers)
    assert len(paths) == 6
    for (source, target), method in paths.items():
        assert method == ("direct" if source[:4] == target[:4] else "relay")
    assert laptop.call(restart_one_worker_and_shut_down, timeout=150) == 1024
    assert [command.wait(PATIENCE) for command in commands] == [0] * 4
