"""Joining a pool, and what a member can then do."""

import secrets
import sys
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

import trio

import gridnet
from gridnet.address import checked_name
from gridnet.errors import SettingsError
from gridnet.pool import limits, protocol, roles
from gridnet.pool.calling import Calling
from gridnet.pool.errors import RefusedError, RoleLoadError
from gridnet.pool.groups import Group
from gridnet.pool.member import Member
from gridnet.pool.membership import checked_text
from gridnet.pool.roles import Advert, Role
from gridnet.pool.shipping import PYTHON, dumps
from gridnet.tasks import open_service_nursery
from gridnet.wire.codec import encode

FAREWELL = 3.0  # how long leaving waits for the nameserver
UNSTAFFED = 5.0  # how long a run waits for workers in silence
STRAY_MAIL = 30.0  # how long, at least, messages outlast their role


class Pool(Calling):
    """One member's view of a pool. See `join`."""

    @cached_property
    def _groups(self) -> dict[tuple[Member, ...], Group]:
        return {}

    def group(self, members: Sequence[Member]) -> Group:
        """The group of these members, for collective operations. All must list them in the same order."""
        key = tuple(members)
        if key not in self._groups:
            for old in [old for old in self._groups if not all(member in self for member in old)]:
                del self._groups[old]
            self._groups[key] = Group(self, key)
        return self._groups[key]

    @property
    def roles(self) -> dict[str, tuple[Member, bytes]]:
        """The owner and the encoded `Advert` of each running role, by id."""
        return {
            key.removeprefix(roles.PREFIX): (self._history.members[owner], advert)
            for key, (owner, advert) in self._history.registry.items()
            if key.startswith(roles.PREFIX) and "/" not in key
        }

    @asynccontextmanager
    async def run_role(
        self,
        function: Callable[..., Awaitable[object]],
        *args: Any,
        requires: Mapping[str, str] | None = None,
        on_failure: Callable[[Member, Exception], None] | None = None,
    ) -> AsyncIterator[Role]:
        """Have each worker, present or future, run `await function(pool, role, *args)` during this block.

        `on_failure(worker, error)` is told when that raises or cannot be loaded, and may raise to end the
        block. By default errors do end it, but for a `RoleLoadError` while other workers are left.
        """
        role = Role(secrets.token_hex(8), self.me, checked_attributes(requires))
        code = dumps((function, args))
        advert = Advert(dict(role.requires), code if len(code) <= roles.INLINE else b"")

        async def give_code(_: Member) -> bytes:
            return code

        with self.serving(role.tag(roles.CODE), give_code):
            async with open_service_nursery() as nursery:
                nursery.start_soon(self._hear_failures, role, on_failure)
                try:
                    await self._session.request(protocol.Register(role.key, encode(advert)))
                    yield role
                finally:
                    self.unregister(role.key)

    async def ask_for_workers(self, role: Role) -> None:
        """Until cancelled, tell the user whenever `role` has been without workers for a while."""

        def is_staffed() -> bool:
            return any(map(role.admits, self.members))

        wanted = "".join(f" --attribute {key}={value}".rstrip("=") for key, value in role.requires.items())
        while True:
            await self.wait_until(lambda: not is_staffed())
            with trio.move_on_after(UNSTAFFED) as patience:
                await self.wait_until(is_staffed)
            if patience.cancelled_caught:
                command = f"gridnet worker --pool {self.name}{wanted}"
                print(f"gridnet: waiting for a worker; start one with `{command}`", file=sys.stderr)
                await self.wait_until(is_staffed)

    async def _hear_failures(
        self, role: Role, on_failure: Callable[[Member, Exception], None] | None
    ) -> None:
        while True:
            worker, failure = await self.receive(role.tag(roles.FAILED))
            error = failure.exception()
            role.failed.add(worker)
            if on_failure:
                on_failure(worker, error)
            elif isinstance(error, RoleLoadError) and set(filter(role.admits, self.members)) - role.failed:
                warnings.warn(str(error), RuntimeWarning, stacklevel=1)
            else:
                raise error

    async def _discard_stray_mail(self) -> None:
        while True:
            suspects = {tag for tag in self._mailbox.tags if tag.startswith(roles.PREFIX)}
            await trio.sleep(STRAY_MAIL)
            self._mailbox.discard(
                tag for tag in suspects if tag.partition("/")[0] not in self._history.registry
            )

    @asynccontextmanager
    async def _staying(self, listener: "gridnet.Listener", wait: float) -> AsyncIterator[None]:
        self._nursery.start_soon(self._session.run, wait)
        await self.wait_until(lambda: self._session.replica.admitted)
        self._nursery.start_soon(self._exchange.run, listener)
        self._nursery.start_soon(self._discard_stray_mail)
        try:
            yield
            await self._exchange.flush()
        finally:
            with trio.move_on_after(FAREWELL, shield=True):
                await self._session.leave()


def checked_attributes(attributes: Mapping[str, object] | None) -> dict[str, str]:
    if len(attributes or {}) > limits.ATTRIBUTES:
        raise RefusedError(f"a member has at most {limits.ATTRIBUTES} attributes")
    return {
        checked_text("an attribute", key): checked_text(f"attribute {key}", str(value))
        for key, value in (attributes or {}).items()
    }


def checked_pool_name(name: str) -> str:
    try:
        return checked_name(name)
    except ValueError as error:
        raise SettingsError(f"pool: {error}") from None


@asynccontextmanager
async def join(
    factory: "gridnet.SocketFactory",
    name: str,
    *,
    attributes: Mapping[str, object] | None = None,
    worker: bool = False,
    timeout: float = 20.0,
    wait: float = 5.0,
    max_connections: int = 128,
) -> AsyncIterator[Pool]:
    """Be a member of the pool `name` during this block. The first member founds it.

    After `timeout` seconds of silence the others are told that this member died, and should it wake up,
    the block raises `ExpelledError`. Raises `NoNameserverError` if none is found within `wait` seconds.
    Leaving waits until what was sent has arrived.
    """
    name, traits = checked_pool_name(name), tuple(checked_attributes(attributes).items())
    if not limits.SHORTEST_TIMEOUT <= timeout <= limits.LONGEST_TIMEOUT:
        raise SettingsError(f"timeout must be {limits.SHORTEST_TIMEOUT} to {limits.LONGEST_TIMEOUT} seconds")
    if max_connections < 1:
        raise SettingsError("max_connections must be at least 1")
    site = checked_text("a site's name", factory.site)
    async with await factory.listen() as listener, open_service_nursery() as nursery:
        services = await nursery.start(_host_services)
        try:
            port = listener.address.port
            me = Member(
                secrets.randbits(60), factory.name, site, port, PYTHON, worker, traits, float(timeout)
            )
            pool = Pool(factory, name, me, services, max_connections)
            async with pool._staying(listener, wait):
                yield pool
        finally:
            services.cancel_scope.cancel()


async def _host_services(task_status: trio.TaskStatus[trio.Nursery]) -> None:
    """A nursery that outlasts a cancellation, so that a cancelled member can still say goodbye."""
    async with open_service_nursery() as nursery:
        nursery.cancel_scope.shield = True
        task_status.started(nursery)
        await trio.sleep_forever()
