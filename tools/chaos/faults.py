"""Which fault falls where and when, all from the seed, and carrying that out."""

import random
import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from tools.chaos.grid import DEAD_PATH

FAULTS_PER_SECOND = 2.2
LONG_SHARE = 0.04


class Kind(NamedTuple):
    weight: int
    targets: str  # the grid's attribute
    begin: Callable
    end: Callable = lambda target: None
    rest: float = 0.2  # afterwards, so that a restarted process is up before its next fault
    long: float = DEAD_PATH + 3


def _kill(weight, targets, rest):
    return Kind(weight, targets, lambda service: service.kill(), lambda service: service.start(), rest)


def _freeze(weight, targets, **more):
    return Kind(weight, targets, lambda each: each.host.freeze(), lambda each: each.host.thaw(), **more)


KINDS = {
    "router killed": _kill(10, "routers", rest=3),
    "router frozen": _freeze(12, "routers"),
    "worker killed": _kill(4, "workers", rest=10),
    "worker frozen": _freeze(8, "workers", long=25),  # long enough to be expelled from the pool
    "link cut": Kind(22, "links", lambda link: link.cut(), lambda link: link.restore()),
    "packets dropped": Kind(22, "links", lambda link: link.lose(0.15), lambda link: link.restore()),
    "gateway's table flushed": Kind(16, "gateways", lambda gateway: gateway.forget_connections()),
}


class Fault(NamedTuple):
    start: float
    seconds: float
    kind: str
    target: str


def plan(grid, seed, count):
    """Faults overlap, but each target has one at a time. Every kind comes once before any comes again."""
    dice, faults, busy_until, now = random.Random(seed), [], {}, 0
    weights = [kind.weight for kind in KINDS.values()]
    while len(faults) < count:
        name = list(KINDS)[len(faults)] if len(faults) < len(KINDS) else dice.choices(list(KINDS), weights)[0]
        kind = KINDS[name]
        free = [
            each for each in getattr(grid, kind.targets) if busy_until.get((kind.targets, each), 0) <= now
        ]
        if free:
            seconds = kind.long if dice.random() < LONG_SHARE else dice.uniform(0.1, 2)
            faults.append(Fault(now, seconds, name, target := dice.choice(free)))
            busy_until[kind.targets, target] = now + seconds + kind.rest
        now += dice.expovariate(FAULTS_PER_SECOND) if free else 0.01
    return faults


def inflict(grid, faults, journal):
    """Returns when the last has been lifted. The journal's times are those of the routers' logs."""
    steps = [(fault.start, "begin", fault) for fault in faults]
    steps += [(fault.start + fault.seconds, "end", fault) for fault in faults]
    started = time.monotonic()
    for moment, step, fault in sorted(steps):
        time.sleep(max(0, started + moment - time.monotonic()))
        kind = KINDS[fault.kind]
        getattr(kind, step)(getattr(grid, kind.targets)[fault.target])
        print(f"{datetime.now():%T.%f} {step} {fault.kind}: {fault.target}", file=journal, flush=True)
        grid.retry_workers()
