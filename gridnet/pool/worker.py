"""A worker: a member that runs whatever roles the others start."""

import logging
from collections.abc import Mapping
from typing import Any

import trio

import gridnet
from gridnet.errors import NoRouterError, ProtocolError
from gridnet.pool import roles
from gridnet.pool.errors import ExpelledError, NoNameserverError, RoleLoadError
from gridnet.pool.member import Member
from gridnet.pool.pool import Pool, join
from gridnet.pool.roles import Advert, Role
from gridnet.pool.shipping import Failure, loads
from gridnet.tasks import Backoff, open_service_nursery
from gridnet.wire.codec import decode

log = logging.getLogger(__name__)


async def work(
    factory: "gridnet.SocketFactory",
    pool_name: str,
    *,
    attributes: Mapping[str, object] | None = None,
    task_status: trio.TaskStatus[Pool] = trio.TASK_STATUS_IGNORED,
    **options: Any,
) -> None:
    """Run roles in the pool until it is terminated. `options` are those of `join`.

    It waits for a nameserver for as long as it takes, and joins again if it was given up for dead.
    """
    backoff = Backoff(0.1, 2.0)
    complaint = ""
    while True:
        try:
            async with join(factory, pool_name, attributes=attributes, worker=True, **options) as pool:
                task_status.started(pool)
                task_status, complaint = trio.TASK_STATUS_IGNORED, ""
                return await _run_roles(pool)
        except (ExpelledError, NoNameserverError, NoRouterError) as error:
            if str(error) != complaint:
                log.warning("%s; still trying", complaint := str(error))
        await backoff.wait()


async def _run_roles(pool: Pool) -> None:
    running: dict[str, trio.CancelScope] = {}
    async with open_service_nursery() as nursery:
        while not pool.terminated:
            current = pool.roles
            for id in running.keys() - current.keys():
                running.pop(id).cancel()
            for id, (owner, advert) in current.items():
                if id not in running:
                    running[id] = trio.CancelScope()
                    nursery.start_soon(_run_role, pool, id, owner, advert, running[id])
            await pool.wait_until(lambda: pool.terminated or pool.roles.keys() != running.keys())


async def _run_role(pool: Pool, id: str, owner: Member, encoded: bytes, scope: trio.CancelScope) -> None:
    try:
        advert = decode(encoded, Advert)
    except ProtocolError as error:
        log.warning("ignoring a role of %s: %s", owner.name, error)
        return
    role = Role(id, owner, advert.requires)
    if not role.admits(pool.me):
        return
    with scope:
        try:
            function, args = await _load(pool, role, advert.code)
            await function(pool, role, *args)
        except (Exception, SystemExit) as error:
            log.info("a role of %s failed: %r", owner.name, error)
            pool.post(owner, Failure.of(error), role.tag(roles.FAILED))


async def _load(pool: Pool, role: Role, code: bytes) -> Any:
    try:
        code = code or await pool.call(role.owner, role.tag(roles.CODE))
        # Loading imports modules, which can take longer than the heartbeats may pause.
        return await trio.to_thread.run_sync(loads, code, abandon_on_cancel=True)
    except Exception as error:
        raise RoleLoadError(f"worker {pool.me.name} cannot load the job: {error}") from error
