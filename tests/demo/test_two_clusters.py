"""Two clusters whose nodes have no way out, joined only by a link that one frontend can dial."""

import json

import gridnet
from gridnet.address import ROUTER_PORT
from gridnet.lab import Firewall
from tests.lab.probes import dial


async def wait_for_workers(count):
    async with gridnet.open_factory() as factory, factory.join("queens") as pool:
        await pool.wait_until(lambda: len(pool.workers) == count)


def test_queens_run_across_both(lab, tmp_path):
    east = lab.cluster("east", Firewall(open_ports=[ROUTER_PORT]), subnet="10.0.0.0/24")
    west = lab.cluster("west", Firewall(), subnet="10.0.0.0/24")
    assert [dial(west.frontend, east.frontend, ROUTER_PORT), dial(east.frontend, west.frontend)] == [
        "ok",
        "silence",
    ]
    assert dial(west.nodes[0], east.frontend, ROUTER_PORT) == "no route"

    # Each cluster has a home folder of its own, through which its nodes find its router.
    for cluster in east, west:
        for host in cluster.frontend, *cluster.nodes:
            host.env["GRIDNET_HOME"] = tmp_path / cluster.frontend.name
    east.frontend.run("gridnet init")
    east.frontend.run(["cp", "-a", tmp_path / "east", tmp_path / "west"])
    east.frontend.popen("gridnet router --name east --nameserver")
    west.frontend.popen("gridnet router --name west --peer east")
    for cluster in east, west:
        cluster.frontend.wait_for_port(ROUTER_PORT)
        for node in cluster.nodes:
            node.popen(f"gridnet worker --pool queens --workers 1 --name {node.name}")
    west.nodes[0].call(wait_for_workers, 4)

    def count(n):
        return json.loads(west.nodes[0].run(f"gridnet nqueens {n} --pool queens --json", timeout=120).stdout)

    small = count(14)
    assert (small["solutions"], small["unique"]) == (365_596, 45_752)
    assert {site["name"]: site["workers"] for site in small["sites"]} == {"east": 2, "west": 2}
    # Fourteen queens can be over before a steal has crossed to the other cluster.
    large = count(17)
    assert (large["solutions"], large["unique"]) == (95_815_104, 11_977_939)
    assert {site["name"] for site in large["sites"] if site["jobs"]} == {"east", "west"}
