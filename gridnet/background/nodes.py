"""The nodes that this process is: each opens on first use, and closes when nothing needs it."""

from collections.abc import AsyncIterator, Callable, Hashable, Iterable
from contextlib import asynccontextmanager
from functools import partial

import trio

from gridnet.address import Endpoint, checked_name
from gridnet.background.thread import Task, contained, current
from gridnet.connect.dialler import MEMORY_SECONDS
from gridnet.connect.factory import SocketFactory, open_factory
from gridnet.settings import Settings, load_settings
from gridnet.tasks import Changes, open_service_nursery

Routers = str | Iterable[str] | None

_IDLE_CHECK = 1.0


class Node:
    """An open factory and what keeps it open. Only `thread` may be used from other threads."""

    def __init__(self, factory: SocketFactory, nursery: trio.Nursery) -> None:
        self.factory = factory
        self.keeper = factory.node.keeper
        self.thread = current.get()
        self._nursery = nursery
        self._users: dict[object, Callable[[], object]] = {}
        self._changes = Changes()
        self._dismissed = self._wanted = False

    def hold(self, user: object, at_exit: Callable[[], object]) -> None:
        """Stay open until `release(user)`, which `at_exit` must bring about."""
        self._users[user] = at_exit
        self._wanted = True
        if self._dismissed:
            at_exit()

    def release(self, user: object) -> None:
        self._users.pop(user, None)
        if not self._users:
            self._changes.announce()

    def start_soon(self, task: Task) -> None:
        """Run a task for someone who holds this node."""
        self._nursery.start_soon(contained, task)

    def dismiss(self) -> None:
        self._dismissed = True
        for at_exit in list(self._users.values()):
            at_exit()
        self._changes.announce()

    async def wait_unused(self, seconds: float) -> None:
        """Return after that long without users; sooner at exit, or if there is no router to stay with."""
        while True:
            while self._users:
                await self._changes.wait()
            self._wanted, until = False, trio.current_time() + seconds
            while not self._wanted:
                if self._dismissed or trio.current_time() >= until:
                    return
                with trio.move_on_after(_IDLE_CHECK):
                    await self._changes.wait()
                if not self._wanted and not self.factory.attached:
                    return


class _Life:
    """One node, from before it opens until after it has closed."""

    def __init__(self, name: str | None, routers: Routers) -> None:
        self.node: Node | None = None  # while it is open
        self.error: Exception | None = None
        self.changes = Changes()
        self.waiting: set[object] = set()
        self._name = name
        self._routers = routers
        self._ended = trio.Event()

    async def run(self, forget: Callable[[], object]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._live, forget)
            try:
                await self._ended.wait()
            finally:
                if self.node:
                    self.node.dismiss()

    async def _live(self, forget: Callable[[], object]) -> None:
        try:
            with trio.CancelScope() as scope:
                async with (
                    open_factory(self._name, routers=self._routers) as factory,
                    open_service_nursery() as nursery,
                ):
                    await trio.lowlevel.checkpoint_if_cancelled()
                    scope.shield = True  # from here on, the way out is `dismiss`
                    self.node = Node(factory, nursery)
                    self.changes.announce()
                    while self.waiting:
                        await trio.lowlevel.checkpoint()
                    # A name is given up at once. The nameless node stays, for the paths that it has learnt.
                    await self.node.wait_unused(0 if self._name else MEMORY_SECONDS)
                    self.node = None
        except Exception as error:
            self.error = error
        finally:
            self.node = None
            forget()
            self._ended.set()
            self.changes.announce()


_lives: trio.lowlevel.RunVar[dict[Hashable, _Life]] = trio.lowlevel.RunVar("lives")


def _grid(settings: Settings) -> Hashable:
    return settings.home, settings.routers


def _table() -> dict[Hashable, _Life]:
    _lives.set(table := _lives.get({}))
    return table


@asynccontextmanager
async def using_node(name: str | None, routers: Routers) -> AsyncIterator[Node]:
    """The node of that name, or the process's nameless one, which follows changes in the settings."""
    settings, table, visit = load_settings(routers=routers), _table(), object()
    name = checked_name(name) if name else None
    key = (name, _grid(settings)) if name else settings
    while not ((life := table.get(key)) and (node := life.node)):
        await trio.lowlevel.checkpoint_if_cancelled()
        if not life:
            life = table[key] = _Life(name, [str(router) for router in settings.routers])
            current.get().nursery.start_soon(life.run, partial(table.pop, key))
        life.waiting.add(visit)
        try:
            await life.changes.wait()
        finally:
            life.waiting.remove(visit)
        if life.error:
            raise life.error
    node.hold(visit, lambda: None)
    try:
        yield node
    finally:
        node.release(visit)


def endpoints_here(name: str, dialler: Node) -> tuple[Endpoint, ...]:
    """Where a node of this same process listens: reaching it takes no router."""
    for life in _table().values():
        if life.node and (factory := life.node.factory).name == name:
            if _grid(factory.settings) == _grid(dialler.factory.settings):
                return factory.node.uplink.advert().endpoints
    return ()
