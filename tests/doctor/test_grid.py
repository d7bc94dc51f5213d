"""`gridnet doctor --all`, its page, and `gridnet status`."""

import re
import subprocess

import pytest

from gridnet.lab import Firewall, Nat
from tests.doctor.helpers import doctor, status
from tests.grid import NodeProcess, RouterProcess, wait_until
from tests.support import GRIDNET

HOSTILE = "<script>[red]&"


def test_the_matrix_the_page_and_the_status(lab, hub, tmp_path):
    cluster, server = lab.cluster("das", Firewall(), nodes=2), lab.host("server")
    RouterProcess(cluster.frontend, hub).wait_for("linked to")
    cloud = NodeProcess(server, hub, site="cloud")
    NodeProcess(lab.site("home", Nat()).host("laptop"), hub, site=HOSTILE)
    first, _ = map(NodeProcess, cluster.nodes)

    seen = doctor(server, "--html", tmp_path / "grid.html")
    assert (seen.status, seen.codes) == (0, ["all-connect"])
    assert {(cell.source, cell.target): cell.method for cell in seen.report.matrix} == {
        ("laptop", "server"): "direct",
        ("server", "laptop"): "reverse",
        **{pair: "relay" for node in ("laptop", "server") for pair in [(node, "das-1"), ("das-1", node)]},
    }
    page = (tmp_path / "grid.html").read_text()
    assert HOSTILE in seen.text and "&lt;script&gt;[red]&amp;" in page
    assert "<svg" in page and not re.search("<script|src=|href=|@import", page)

    first.reach(cloud)
    grid = status(server).report
    assert [(router.name, router.nodes) for router in grid.routers] == [("hub", 2), ("das", 2)]
    assert [(link.dialler, link.listener) for link in grid.links] == [("das", "hub")]
    wait_until(lambda: all(router.relayed_bytes > 400_000 for router in status(server).report.routers))


def test_the_matrix_shows_a_black_hole(lab, hub):
    site, desk = lab.site("campus"), lab.host("desk")
    NodeProcess(site.host("bob"), hub, site="campus")
    site.uplink.drop_larger_than(1400)
    seen = doctor(desk, "--all")
    assert seen.status == 1 and "stalls" in seen.text
    assert "'gridnet doctor bob', run here" in seen.finding("large-packets-lost").remedy


def test_status_says_why_a_link_is_down(lab):
    edge, idle = lab.host("edge"), lab.host("idle")
    edge.run("gridnet init")
    RouterProcess(edge, idle)
    assert re.search(f"problem .* edge .*{idle.address}.*refused", status(edge).text, re.IGNORECASE)
    RouterProcess(idle)
    wait_until(lambda: "problem" not in status(edge).text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["status"], "key"),
        (["doctor", "no such"], "not a usable name"),
        (["doctor", "bob", "--all"], "leave NODE out"),
        (["doctor", "--html", "missing/page.html"], "there is no folder"),
    ],
)
def test_bad_input(home, arguments, message):
    done = subprocess.run([*GRIDNET, *arguments], capture_output=True, text=True, cwd=home)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr
    assert not list(home.iterdir())


def test_a_slow_link_is_no_black_hole(lab, hub):
    site, desk = lab.site("slow"), lab.host("desk")
    NodeProcess(site.host("bob"), hub, site="slow")
    site.uplink.limit(0.064)
    assert "large-packets-lost" not in doctor(desk, "--all").codes
