"""What an administrator can switch off or cap."""

from contextlib import asynccontextmanager

import pytest
import trio

import gridnet
from gridnet.lab import Open
from gridnet_router import open_router
from tests.grid import NodeProcess, RouterProcess
from tests.support import eventually, exchange, read_to_end, stream_pair, two_nodes


@pytest.fixture
def under(home):
    @asynccontextmanager
    async def router_with(policy, method):
        (home / "config.toml").write_text(f"[router]\n{policy}\n")
        async with open_router("hub", listen="127.0.0.1:0"), two_nodes(method) as nodes:
            yield nodes

    return router_with


@pytest.mark.parametrize("switch", ["relay", "splice"])
async def test_a_method_can_be_switched_off(under, switch):
    async with under(f"{switch} = false", switch) as (alice, listener):
        with pytest.raises(gridnet.ConnectError, match=f"router.{switch} is false"):
            await stream_pair(alice, listener)


async def test_the_limit_of_relays(under):
    async with under("max_relays = 2", "relay") as (alice, listener):
        first, second = [await stream_pair(alice, listener) for _ in range(2)]
        with pytest.raises(gridnet.ConnectError, match=r"limit of 2 relays \(router.max_relays\)"):
            await stream_pair(alice, listener)
        await exchange(*first, b"unaffected")
        await exchange(*second, b"unaffected")


async def test_the_limit_of_nodes(under):
    async with under("max_nodes = 2\n[timeouts]\nattach = 0.5", "relay") as (alice, listener):
        with pytest.raises(gridnet.ConnectError, match=r"limit of 2 nodes \(router.max_nodes\)"):
            async with gridnet.open_factory(routers=str(alice.node.uplink.attachment.door)):
                pass
        await exchange(*await stream_pair(alice, listener), b"unaffected")


async def test_a_cap_on_bandwidth_is_shared_by_all_relays(under):
    async with under("max_megabytes_per_second = 4", "relay") as (alice, listener):
        pairs = [await stream_pair(alice, listener) for _ in range(2)]
        started = trio.current_time()
        async with trio.open_nursery() as nursery:
            for pair in pairs:
                nursery.start_soon(exchange, *pair, bytes(1_000_000))
        assert trio.current_time() - started > 0.9


async def test_a_relay_that_outlives_its_time_is_cut_and_not_ended(under):
    async with under("max_relay_seconds = 1", "relay") as (alice, listener):
        dialled, _ = await stream_pair(alice, listener)
        with pytest.raises(trio.BrokenResourceError):
            await read_to_end(dialled)


async def test_routes_avoid_a_router_that_does_not_relay(home):
    gridnet.keys.create_key(home)
    (home / "config.toml").write_text("[router]\nrelay = false\n")
    async with open_router("strict", listen="127.0.0.1:0") as strict:
        (home / "config.toml").unlink()
        async with (
            open_router("kind", listen="127.0.0.1:0") as kind,
            open_router("detour", listen="127.0.0.1:0", peers=[kind.address]) as detour,
            open_router("east", listen="127.0.0.1:0", peers=[strict.address, kind.address]) as east,
            open_router("west", listen="127.0.0.1:0", peers=[strict.address, detour.address]) as west,
            gridnet.open_factory(routers=east.address, methods="relay") as alice,
            gridnet.open_factory(routers=west.address) as bob,
        ):
            await eventually(lambda: east._mesh.topology.route(west.report().id, relaying=True))
            dialled, _ = await stream_pair(alice, await bob.listen())
            assert dialled.path.routers == ("east", "kind", "detour", "west")


def test_only_accepted_networks_may_connect(lab, home):
    (home / "config.toml").write_text("[timeouts]\nattach = 1\n")
    hub, campus = lab.host("hub"), lab.site("campus", Open(), subnet="10.1.0.0/24")
    router = RouterProcess(hub, env={"GRIDNET_ACCEPT_NETWORKS": "10.1.0.0/24"})
    NodeProcess(campus.host("alice"), hub)
    with pytest.raises(gridnet.ConnectError):
        NodeProcess(lab.host("outsider"), hub)
    router.wait_for("outside accept_networks")
