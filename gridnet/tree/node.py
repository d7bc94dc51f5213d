"""What the user writes: the code of one layer of the tree."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import trio

from gridnet.pool import Member, Pool
from gridnet.tree.children import Children
from gridnet.tree.parent import Parent

T = TypeVar("T")


class Node:
    """Subclass this for the master, the sub-master and the worker, and override what each needs.

    All of a node's methods run on one trio loop, so they interleave only where they `await`. The `on_`
    methods may also be plain functions. An exception ends the run, and is raised at the master.
    """

    capacity = 1  # how many of its parent's jobs the node takes at once
    pool: Pool
    parent: Parent  # the master has none
    children: Children  # a worker's stay empty

    async def start(self) -> Any:
        """The node's own activity. The master's result is the run's, and ends it; other nodes stay on."""

    async def on_message(self, child: Member, message: Any) -> Any:
        """A child sent `message`. If it was a call, it gets what this returns or raises.

        A child's messages start in order, each `send` after the last has been handled. A call is
        cancelled if its child goes.
        """
        raise NotImplementedError(f"{type(self).__name__} got a message, so it needs an on_message method")

    async def on_job(self, job: Any) -> Any:
        """Do one of the jobs that the parent deals, and return its result."""
        raise NotImplementedError(f"{type(self).__name__} was dealt a job, so it needs an on_job method")

    async def on_broadcast(self, message: Any) -> None:
        """The parent broadcast `message`. Whatever this does, the broadcast also goes on down."""

    async def on_join(self, child: Member) -> None:
        """A child has come. Its messages wait until this returns."""

    async def on_leave(self, child: Member) -> None:
        """A child has left or died, and nothing more will come from it. Give its work to another."""

    async def compute(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Run `function` in a thread, so that the node keeps answering meanwhile."""
        return await trio.to_thread.run_sync(partial(function, *args, **kwargs), abandon_on_cancel=True)
