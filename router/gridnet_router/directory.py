"""The nodes attached to this router, and who has the right to a name."""

from dataclasses import dataclass, field
from typing import NoReturn

import trio

from gridnet.tasks import Changes, Queues
from gridnet.transport.link import Link
from gridnet.wire.control import Claim, Contest, Denied, Found, Holder, Holders, NodeReport, Ping, Place
from gridnet_router.mesh import Mesh

ROLL_CALL_SECONDS = 2  # how long the holder of a name has to show that it is alive
_SILENCE_SECONDS = 120
_HOLDERS_PER_MESSAGE = 2000


@dataclass(eq=False)
class Guest:
    """A node that is attached, or has asked to be."""

    holder: Holder
    place: Place
    site: str
    advert: bytes
    link: Link
    observed: str
    granted: bool = False
    gone: bool = False
    stirred: Changes = field(default_factory=Changes)

    def found(self) -> Found:
        return Found(self.place, self.site, self.advert)

    def report(self) -> NodeReport:
        return NodeReport(self.holder.name, self.site, self.observed)


class Directory:
    def __init__(self, mesh: Mesh, max_nodes: int) -> None:
        self._guests: dict[str, Guest] = {}
        self._mesh = mesh
        self._max_nodes = max_nodes
        self._claims = Queues(1)

    def __len__(self) -> int:
        return len(self._guests)

    def attached(self) -> list[Guest]:
        return [guest for guest in self._guests.values() if guest.granted]

    def named(self, name: str) -> Guest | None:
        guest = self._guests.get(name)
        return guest if guest and guest.granted else None

    def at(self, place: Place) -> Guest | None:
        guest = self.named(place.node)
        return guest if guest and guest.place == place else None

    def guest_for(self, claim: Claim, link: Link, observed: str) -> Guest:
        place = Place(self._mesh.id, claim.holder.name, claim.holder.instance)
        return Guest(claim.holder, place, claim.site, claim.advert, link, observed)

    async def admit(self, guest: Guest) -> Denied | None:
        """Grant a name unless a live node has it, here or at any other router."""
        name = guest.holder.name
        await self._claims.enter(name)
        try:
            if await self.contest(guest.holder):
                return _in_use(name)
            if len(self._guests) >= self._max_nodes:
                reason = (
                    f"this router has its limit of {self._max_nodes} nodes (router.max_nodes): use another"
                )
                return Denied(reason, name_in_use=False)
            self._guests[name] = guest
            rivals, _ = await self._mesh.ask(Contest(guest.holder), ROLL_CALL_SECONDS + 1)
            if rivals or guest.gone:
                self.remove(guest)
                return _in_use(name)
            guest.granted = True
            return None
        finally:
            self._claims.leave(name)

    async def contest(self, claimant: Holder) -> Found | None:
        """Return the guest that stands in the claimant's way, or else clear the way."""
        guest = self._guests.get(claimant.name)
        if guest is None:
            return None
        if guest.holder.instance == claimant.instance:
            self.remove(guest)  # the same node, come again by a new link
            if guest.granted:
                guest.link.abort()
        elif await self._answers(guest) if guest.granted else guest.holder.outranks(claimant):
            return guest.found()
        else:
            self._evict(guest)
        return None

    def reconcile(self, others: Holders) -> None:
        """Two parts of the grid have met, and each may have granted the same name."""
        for other in others.holders:
            if (guest := self.named(other.name)) and other.outranks(guest.holder):
                self._evict(guest)

    def remove(self, guest: Guest) -> None:
        if self._guests.get(guest.holder.name) is guest:
            del self._guests[guest.holder.name]
        guest.gone = True
        guest.stirred.announce()

    async def greet_new_routers(self) -> NoReturn:
        greeted: set[bytes] = set()
        while True:
            before, greeted = greeted, self._mesh.topology.reachable(promptly=True)
            for router in greeted - before:
                holders = [guest.holder for guest in self._guests.values()]
                for start in range(0, len(holders), _HOLDERS_PER_MESSAGE):
                    self._mesh.send(router, Holders(tuple(holders[start : start + _HOLDERS_PER_MESSAGE])))
            await self._mesh.changed.wait()

    async def drop_silent_guests(self) -> NoReturn:
        while True:
            await trio.sleep(_SILENCE_SECONDS / 4)
            for guest in self.attached():
                if trio.current_time() - guest.link.heard > _SILENCE_SECONDS:
                    guest.link.abort()

    async def _answers(self, guest: Guest) -> bool:
        guest.link.post(Ping())
        with trio.move_on_after(ROLL_CALL_SECONDS):
            await guest.stirred.wait()
            return not guest.gone
        return False

    def _evict(self, guest: Guest) -> None:
        self.remove(guest)
        if guest.granted:
            guest.link.post(_in_use(guest.holder.name))
            guest.link.finish()


def _in_use(name: str) -> Denied:
    return Denied(
        f"the name {name!r} is in use by a live node: stop that one, or choose another", name_in_use=True
    )
