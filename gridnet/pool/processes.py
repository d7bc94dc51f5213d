"""Worker processes: started, restarted when they crash, and never left behind."""

import logging
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence

import msgspec
import trio

from gridnet.pool.errors import PoolError
from gridnet.pool.pool import checked_attributes, checked_pool_name
from gridnet.tasks import Backoff, open_service_nursery

log = logging.getLogger(__name__)

GOODBYE = 2.0  # between asking a worker to leave and killing it
DISMISSED = 79  # a worker's status when its work is over. Not 0, which a job's own exit may give
STEADY = 10.0  # a worker that lived this long is restarted without delay


class Orders(msgspec.Struct):
    """What a worker process is told. It answers once: an empty line when it has joined, or why it can't."""

    pool: str
    name: str
    attributes: dict[str, str]
    routers: str | list[str] | None
    site: str | None
    path: list[str]


def count_cores() -> int:
    """The cores that this process may use, which under a batch system are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


async def until_sigterm(function: Callable[..., Awaitable[None]], *args: object) -> None:
    """Run `function`, and cancel it when the process is asked to stop."""

    async def watch() -> None:
        await anext(signals)
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGTERM) as signals:
        async with open_service_nursery() as nursery:
            nursery.start_soon(watch)
            await function(*args)


async def run_workers(
    pool_name: str,
    count: int,
    *,
    attributes: Mapping[str, object] | None = None,
    routers: str | Sequence[str] | None = None,
    site: str | None = None,
    name: str | None = None,
    path: Sequence[str] = (),
    task_status: trio.TaskStatus[list[str]] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Keep `count` worker processes in the pool, until it is terminated or this is cancelled.

    They are called `name`-1, `name`-2 and so on, and also import from the folders in `path`.
    `nursery.start` returns their names once all have joined.
    """
    prefix = name or f"worker-{secrets.token_hex(4)}"
    names = [f"{prefix}-{number}" for number in range(1, count + 1)]
    pool_name, traits = checked_pool_name(pool_name), checked_attributes(attributes)
    listed = routers if routers is None or isinstance(routers, str) else list(routers)
    joined = [trio.Event() for _ in names]
    try:
        async with trio.open_nursery() as nursery:
            for each, event in zip(names, joined, strict=True):
                nursery.start_soon(
                    _supervise, Orders(pool_name, each, traits, listed, site, list(path)), event
                )
            for event in joined:
                await event.wait()
            task_status.started(names)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None  # what stops one stops them all


async def _supervise(orders: Orders, joined: trio.Event) -> None:
    backoff = Backoff(0.2, 30.0)
    while True:
        started = trio.current_time()
        status = await _run_process(orders, joined)
        if status == DISMISSED and joined.is_set():
            return
        if not joined.is_set():
            raise PoolError(f"worker {orders.name} ended with status {status} before it joined")
        log.warning("worker %s ended with status %s; starting it again", orders.name, status)
        if trio.current_time() - started > STEADY:
            backoff.reset()
        await backoff.wait()


async def _run_process(orders: Orders, joined: trio.Event) -> int:
    """Run one worker. Its standard input is a lifeline: when this process dies, it closes."""
    ours, theirs = os.pipe()
    async with trio.lowlevel.FdStream(ours) as answers:
        try:
            command = [sys.executable, "-P", "-m", "gridnet.pool.worker_process", str(theirs)]
            command.append(msgspec.json.encode(orders).decode())
            process = await trio.lowlevel.open_process(command, stdin=subprocess.PIPE, pass_fds=[theirs])
        finally:
            os.close(theirs)
        try:
            answer = b"".join([data async for data in answers])
            if answer.strip():
                raise PoolError(answer.decode().strip())
            if answer:
                joined.set()
            return await process.wait()
        finally:
            await _stop(process)


async def _stop(process: trio.Process) -> None:
    with trio.CancelScope(shield=True):
        process.terminate()
        with trio.move_on_after(GOODBYE):
            await process.wait()
        process.kill()
        await process.wait()
        assert process.stdin
        await process.stdin.aclose()
