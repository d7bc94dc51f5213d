"""Who runs which node: the caller is the master, and each site elects one of its workers as sub-master."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import trio

from gridnet.pool import Member, Pool, Role, loads
from gridnet.tasks import open_service_nursery
from gridnet.tree.children import Children, invoke
from gridnet.tree.node import Node
from gridnet.tree.parent import Parent

MASTER, SUBMASTER, WORKER = "master", "submaster", "worker"


async def run(
    pool: Pool,
    *,
    master: Node,
    worker: Node,
    submaster: Node | None = None,
    requires: Mapping[str, str] | None = None,
) -> Any:
    """Run `master` here, and return what its `start` returns.

    Each of the pool's workers, present or future, that has the attributes in `requires` runs a copy of
    `worker`, and one per site also a copy of `submaster`. Without one, workers are the master's children.
    """
    for layer, node in (MASTER, master), (WORKER, worker), (SUBMASTER, submaster or Node()):
        if not isinstance(node, Node):
            raise TypeError(f"{layer} must be an instance of a gridnet.tree.Node, not {node!r}")
    async with (
        pool.run_role(_take_part, submaster, worker, requires=requires) as role,
        open_service_nursery() as nursery,
    ):
        master.pool, master.children = pool, Children(pool, role.tag(MASTER))
        nursery.start_soon(pool.ask_for_workers, role)
        nursery.start_soon(master.children.serve, master)
        return await master.start()


async def _take_part(pool: Pool, role: Role, submaster: Node | None, worker: Node) -> None:
    if submaster is None:
        return await _run_node(worker, pool, role, WORKER, role.owner, MASTER)
    election = role.tag(pool.me.site)
    try:
        async with open_service_nursery() as nursery:
            while True:
                winner = await pool.elect(election)
                if winner == pool.me:
                    nursery.start_soon(_run_node, submaster, pool, role, SUBMASTER, role.owner, MASTER)
                await _run_node(worker, pool, role, WORKER, winner, SUBMASTER)
    finally:
        pool.withdraw(election)


async def _run_node(
    model: Node, pool: Pool, role: Role, layer: str, parent: Member, parent_layer: str
) -> None:
    """Run a fresh copy of `model` for as long as `parent` is there."""
    node = copy.deepcopy(model)
    node.pool = pool
    node.parent = Parent(pool, parent, role.tag(parent_layer), node.capacity)
    node.children = Children(pool, role.tag(layer))
    arrived, broadcasts = trio.open_memory_channel[bytes](math.inf)

    def on_broadcast(pickled: bytes, retain: bool) -> None:
        node.children.pass_down(pickled, retain)
        arrived.send_nowait(pickled)

    async def handle_broadcasts() -> None:
        async for pickled in broadcasts:
            await invoke(node.on_broadcast, loads(pickled))

    async def do_job(_: Member, job: object) -> object:
        return await invoke(node.on_job, job)

    with pool.serving(f"{role.tag(parent_layer)} job", do_job):
        async with open_service_nursery() as nursery:
            nursery.start_soon(node.children.serve, node)
            nursery.start_soon(handle_broadcasts)
            nursery.start_soon(node.start)
            await node.parent.listen(on_broadcast)
