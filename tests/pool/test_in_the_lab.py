"""Pools over real firewalls: an open site, one behind NAT, and a cluster whose nodes have no way out."""

import operator
import os

import pytest
import trio

import gridnet.pool
from gridnet import tree
from gridnet.lab import Firewall, Nat, caller

SIZE = 4_000_000


@pytest.fixture
def hosts(lab):
    """Three hosts at each of three sites, and each site's gateway."""
    hub = lab.host("hub")
    hub.popen("gridnet router --name hub --nameserver")
    hub.wait_for_port(17878)
    campus, home = lab.site("campus", Firewall()), lab.site("home", Nat(ports="random"))
    das = lab.cluster("das", Firewall(), nodes=3)
    das.frontend.popen(f"gridnet router --name das --peer {hub.address}:17878")
    das.frontend.wait_for_port(17878)
    sites = {campus: [], home: [], das.site: das.nodes}
    for site in campus, home:
        sites[site] = [site.host(f"{site.name}-{number}") for number in range(3)]
    for site, members in sites.items():
        router = das.frontend.links[1].address if site is das.site else hub.address
        for host in members:
            host.env.update(GRIDNET_SITE=site.name, GRIDNET_ROUTERS=f"{router}:17878")
    return sites


def uplink_bytes(site):
    """Received and sent, by the kernel's count."""
    for line in site.gateway.run("cat /proc/net/dev").stdout.splitlines():
        name, _, counters = line.partition(":")
        if name.strip() == site.uplink.name:
            return int(counters.split()[0]), int(counters.split()[8])
    raise LookupError(site.uplink.name)


def test_collectives_cross_each_wide_area_link_once(hosts):
    async def take_part():
        async with gridnet.open_factory() as factory, factory.join("p", wait=30) as pool:
            group = pool.group(await pool.wait_for(9))
            root = next(member for member in group.members if member.site == "campus")
            data = await group.broadcast(os.urandom(SIZE), root)
            total = await group.reduce(int.from_bytes(data), operator.xor, root)
            await group.barrier()
            return hash(int.from_bytes(data)), total in (None, int.from_bytes(data))

    calls = [host.start(take_part) for members in hosts.values() for host in members]
    assert [same for _, same in {call.result() for call in calls}] == [True]
    copies = {site.name: tuple(round(count / SIZE) for count in uplink_bytes(site)) for site in hosts}
    assert copies == {"campus": (2, 2), "home": (1, 1), "das": (1, 1)}


def test_a_tree_spans_the_sites(hosts):
    first, *others = [host for members in hosts.values() for host in members[:2]]
    for host in others:
        host.popen("gridnet worker --pool p --workers 1")

    class Master(tree.Node):
        async def start(self):
            seen = set()
            while len({worker for _, worker in seen}) < 5:
                seen.update(*await self.children.deal(range(9)))
            return seen

    class Site(tree.Node):
        async def on_job(self, job):
            return {(self.pool.me, worker) for worker in await self.children.deal(range(6))}

    class Worker(tree.Node):
        async def on_job(self, job):
            await trio.sleep(0.01)
            return self.pool.me

    async def run():
        async with gridnet.open_factory() as factory, factory.join("p", wait=30) as pool:
            return await tree.run(pool, master=Master(), submaster=Site(), worker=Worker())

    pairs = first.call(run)
    assert all(submaster.site == worker.site for submaster, worker in pairs)
    assert sorted(each.site for each in {submaster for submaster, _ in pairs}) == ["campus", "das", "home"]


def test_a_member_whose_network_goes_silent_is_declared_dead(hosts):
    (a, *_), (b, *_), _ = hosts.values()

    async def stay():
        async with gridnet.open_factory() as factory, factory.join("p", wait=30, timeout=4) as pool:
            other = next(member for member in await pool.wait_for(2) if member != pool.me)
            await pool.call(other, int)
            caller.send("connected")
            await pool.receive(sender=other)

    survivor, lost = a.start(stay), b.start(stay)
    assert survivor.receive() == lost.receive() == "connected"
    b.link.cut()
    with pytest.raises(gridnet.pool.MemberGoneError):
        survivor.result()
    b.link.restore()
    with pytest.raises(gridnet.pool.ExpelledError):
        lost.result()
