"""Choosing delegates when lookups go wrong."""

from types import SimpleNamespace

import trio

from gridnet.address import Endpoint, Method
from gridnet.doctor.delegates import choose_delegates
from gridnet.doctor.reports import Cell, GridReport, HostReport, NodeStatus
from gridnet.doctor.verdicts.grid import judge_grid
from gridnet.errors import ConnectError, UnknownNameError
from gridnet.wire.members import Nat


async def find(name):
    if name == "slow":
        await trio.sleep_forever()
    if name == "failing":
        raise ConnectError("the router is gone")
    if name.startswith("gone"):
        raise UnknownNameError(name)
    advert = SimpleNamespace(outside=Endpoint("192.0.2.1", 1), nat=Nat.NONE)
    return SimpleNamespace(site=name, advert=advert)


async def test_only_nodes_that_have_left_are_dropped_in_silence(autojump_clock):
    hosts = {"ann": "a", "slow": "b", "failing": "c", "gone": "d", "gone-too": "e", "neighbour": "e"}
    nodes = [NodeStatus(name, "site", "hub", "1", host) for name, host in hosts.items()]
    factory = SimpleNamespace(node=SimpleNamespace(uplink=SimpleNamespace(find=find)))
    choice = await choose_delegates(factory, nodes)
    assert [each.site for each in choice.delegates] == ["ann", "neighbour"]
    assert choice.unlocated == ["slow", "failing"]


def test_a_matrix_that_lacks_a_node_does_not_pass():
    here = HostReport(host="desk", home="", interfaces=[], tcp_ports=None)
    report = GridReport(here=here, unlocated=["slow"], matrix=[Cell("ann", "bob", True, Method.DIRECT)])
    assert [(each.level, each.code) for each in judge_grid(report)] == [("problem", "lookup-failed")]
