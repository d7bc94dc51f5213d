"""Knocking at every router that this host knows of, not only until the first answers."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import trio

from gridnet.address import Attempt, Endpoint, Outcome, SshAddress
from gridnet.doctor.failures import note_failure
from gridnet.doctor.reports import RouterCheck
from gridnet.logs import printable
from gridnet.settings import Settings
from gridnet.transport.attempts import Attempts
from gridnet.transport.contacts import read_contacts
from gridnet.transport.discovery import discover
from gridnet.transport.doors import Reached, RouterDialler
from gridnet.transport.pairs import leading_there
from gridnet.wire.control import Role, RouterHello

_HELLO = RouterHello(Role.OBSERVER)
_STRAGGLER_SECONDS = 1.5  # for the other routers, once one has answered
_LOGIN_SECONDS = 30

Reach = Callable[[RouterHello, Attempts], Awaitable[Reached]]


class RollCall:
    """Checks routers in the background. `checks` is complete once `finish` has returned."""

    def __init__(self, settings: Settings, nursery: trio.Nursery) -> None:
        self.checks: list[RouterCheck] = []
        self._settings = settings
        self._nursery = nursery
        self._knocks: dict[trio.CancelScope, trio.Event] = {}
        self._logins = {
            each: RouterCheck(str(each), True, Outcome.NOT_TRIED)
            for each in settings.routers
            if isinstance(each, SshAddress)
        }

    async def is_worth_attaching(self, dialler: RouterDialler) -> bool:
        """Knock at those that need no login, and return as soon as it is clear whether a node could start."""
        for address in self._settings.routers:
            if isinstance(address, Endpoint):
                self.checks.append(check := RouterCheck(str(address), True, Outcome.NOT_TRIED))
                self._start(check, partial(dialler.reach, address))
        named, knocks = list(self.checks), list(self._knocks.values())
        self.checks += self._logins.values()
        for contact in read_contacts(self._settings.home).values():
            self._check_unnamed(dialler, contact.endpoints, printable(contact.host))
        if self._settings.discover and not self._settings.routers:
            found = await discover(self._settings, dialler.credential.key)
            self._check_unnamed(dialler, found, discovered=True)
        if self._logins or not named:
            return True
        while not any(check.ok for check in named):
            if all(done.is_set() for done in knocks):
                return False
            await trio.sleep(0.005)
        return True

    def check_logins(self, dialler: RouterDialler) -> None:
        """Go through the node's own dialler, so that nobody is asked for a second factor twice."""
        for address, check in self._logins.items():
            self._start(check, partial(dialler.reach, address), _LOGIN_SECONDS)

    def recall_logins(self, attempts: Sequence[Attempt]) -> None:
        """Take the outcomes from a node's failed start: sites lock an account after a few failed logins."""
        for check in self._logins.values():
            if own := [each for each in attempts if each.target == check.address]:
                note_failure(check, own)

    async def finish(self) -> list[RouterCheck]:
        """One line for each router, though it may be both named and in the home."""
        for done in self._knocks.values():
            await done.wait()
        named = {check.id for check in self.checks if check.named and check.id}
        kept = [check for check in self.checks if check.named or check.id not in named]
        return sorted(kept, key=lambda check: (not check.named, not check.ok))

    def _check_unnamed(
        self,
        dialler: RouterDialler,
        endpoints: Sequence[Endpoint],
        host: str = "",
        *,
        discovered: bool = False,
    ) -> None:
        if not (usable := leading_there(endpoints)):
            return
        advertised = [printable(str(each)) for each in endpoints]
        check = RouterCheck(advertised[:2][-1], False, Outcome.NOT_TRIED, host=host, advertised=advertised)
        check.discovered = discovered
        if not (discovered and any(check.address in each.advertised for each in self.checks)):
            self.checks.append(check)
            self._start(check, partial(dialler.reach_any, usable))

    def _start(self, check: RouterCheck, reach: Reach, seconds: float | None = None) -> None:
        scope = trio.move_on_after(seconds or self._settings.timeouts.attach)
        self._knocks[scope] = trio.Event()
        self._nursery.start_soon(self._knock, check, reach, scope)

    async def _knock(self, check: RouterCheck, reach: Reach, scope: trio.CancelScope) -> None:
        attempts, reached = Attempts(), None
        with scope, suppress(OSError):
            reached = await reach(_HELLO, attempts)
        if reached:
            reached.close()
            welcome = reached.offer.welcome
            check.outcome, check.round_trip = Outcome.OK, reached.round_trip
            check.name, check.id = welcome.name, welcome.id.hex()
            if reached.door.tunnelled and str(reached.door) != check.address:
                check.detail = str(reached.door)
            if check.named or not self._settings.routers:
                self._hurry()
        else:
            note_failure(check, attempts, connected=attempts.connected)
        self._knocks[scope].set()

    def _hurry(self) -> None:
        if not self._logins:
            for scope in self._knocks:
                scope.relative_deadline = min(scope.relative_deadline, _STRAGGLER_SECONDS)
