"""Pools: named sets of nodes that agree on who is there, exchange objects, and run each other's code."""

from gridnet.pool.errors import (
    ExpelledError,
    MemberGoneError,
    NoNameserverError,
    NotServedError,
    PoolError,
    PythonVersionError,
    RefusedError,
    RoleLoadError,
    UnreachableError,
)
from gridnet.pool.futures import Future
from gridnet.pool.groups import Group
from gridnet.pool.member import Event, EventKind, Member
from gridnet.pool.nameserver import run_nameserver
from gridnet.pool.pool import Pool, join
from gridnet.pool.processes import count_cores, run_workers
from gridnet.pool.roles import Role
from gridnet.pool.shipping import Failure, Packed, dumps, loads, pack
from gridnet.pool.worker import work

__all__ = [
    "Event",
    "EventKind",
    "ExpelledError",
    "Failure",
    "Future",
    "Group",
    "Member",
    "MemberGoneError",
    "NoNameserverError",
    "NotServedError",
    "Packed",
    "Pool",
    "PoolError",
    "PythonVersionError",
    "RefusedError",
    "Role",
    "RoleLoadError",
    "UnreachableError",
    "count_cores",
    "dumps",
    "join",
    "loads",
    "pack",
    "run_nameserver",
    "run_workers",
    "work",
]
