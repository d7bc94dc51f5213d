"""Keeps a node attached to some router, under its name and with a true advert."""

import socket
from typing import NamedTuple, NoReturn

import trio

from gridnet.address import Endpoint, SshAddress
from gridnet.connect.attachment import Attachment, OnRequest, RouterLostError, denial_error
from gridnet.connect.finder import find_router
from gridnet.connect.outside import Outside, look_from_outside
from gridnet.errors import ConnectError, NameInUseError, NoRouterError, ProtocolError, UnknownNameError
from gridnet.settings import Settings
from gridnet.tasks import Backoff, Changes
from gridnet.transport.attempts import Attempts
from gridnet.transport.doors import Reached, RouterDialler
from gridnet.transport.interfaces import LOOPBACK, own_endpoints
from gridnet.transport.keeper import Keeper
from gridnet.transport.link import LINK_LOST, Link
from gridnet.transport.sockets import ClosedOnError
from gridnet.wire.control import Advertise, Claim, Denied, Find, Found, Holder, Place, Pong, ToNode
from gridnet.wire.members import MAX_ENDPOINTS, Advert, Envelopes, Nat

_ADVERT_CONTEXT = b"advert"
_CLAIM_SECONDS = 15
_RETRY_SECONDS = 0.05
_PROMPT_SECONDS = 0.25  # a slower answer has probably waited out a frozen router
_CONTACT_PATIENCE = 0.25  # how long start-up waits on contact files, unless something has answered
_REGROUPING_SECONDS = 2  # after losing a router, others may be on their way back too
_SPARE_TRIES = 20  # after that; counted rather than timed, so that a pause of this host doesn't use them up


class Sighting(NamedTuple):
    """Another node, as the routers know it."""

    place: Place
    site: str
    advert: Advert
    round_trip: float  # to that node, by way of the routers


class Uplink:
    def __init__(
        self, holder: Holder, port: int, settings: Settings, dialler: RouterDialler, envelopes: Envelopes
    ) -> None:
        self.attachment: Attachment | None = None
        self.failure: ConnectError | None = None  # why there is none
        self.dialler = dialler
        self._holder = holder
        self._port = port
        self._settings = settings
        self._envelopes = envelopes
        self._site = settings.site
        self._published: Advert | None = None
        self._attempts = Attempts()
        self._changed = Changes()
        self._resting = trio.CancelScope()
        self._lost_at = self._regrouped_at = -float("inf")

    @property
    def site(self) -> str:
        return self._site or socket.gethostname().partition(".")[0]

    def advert(self) -> Advert:
        """This node's addresses as they are now."""
        if not self.attachment:
            return self._advert_with(Outside(LOOPBACK, Nat.UNKNOWN), 0)
        return self._advert_with(self.attachment.outside, self.attachment.round_trip)

    async def settle(self) -> None:
        """Wait for the first attachment. Having no router is an error only if some were named."""
        started, routers = trio.current_time(), self._settings.routers
        if not routers:
            with trio.move_on_after(_CONTACT_PATIENCE):
                await self._next_outcome()
            if not self.attachment and not self.failure and self._attempts.connected:
                await self._next_outcome()
            if isinstance(self.failure, NameInUseError):
                raise self.failure
            return
        # The router may be starting too. A failed SSH login, though, is nothing to repeat in a hurry.
        patience = (
            0 if all(isinstance(each, SshAddress) for each in routers) else self._settings.timeouts.attach
        )
        while failure := await self._next_outcome():
            if not isinstance(failure, NoRouterError) or trio.current_time() - started >= patience:
                raise failure

    async def attached(self) -> Attachment:
        """Return the attachment, after one more look for a router, or several if we have just lost ours."""
        while not self.attachment:
            self._resting.cancel()
            failure = await self._next_outcome()
            if failure:
                waiting = trio.current_time() - self._lost_at < self._settings.timeouts.attach
                if not waiting or isinstance(failure, NameInUseError):
                    raise type(failure)(failure.reason, failure.attempts)
                await trio.sleep(_RETRY_SECONDS)
        return self.attachment

    def has_lost_name(self) -> bool:
        return isinstance(self.failure, NameInUseError)

    async def wait_name_lost(self) -> None:
        while not self.has_lost_name():
            await self._changed.wait()

    async def find(self, name: str) -> Sighting:
        """Ask the routers for a node. While they are unsure, keep asking."""
        asked_twice, spare_tries = False, 0
        while True:
            attachment = await self.attached()
            started = trio.current_time()
            try:
                answer = await attachment.ask(Find(name))
            except RouterLostError:
                await trio.sleep(_RETRY_SECONDS)  # the lost link may not have been given up yet
                continue
            if found := next((each for each in answer.findings if isinstance(each, Found)), None):
                took = trio.current_time() - started
                if asked_twice or took < _PROMPT_SECONDS + 8 * attachment.round_trip:
                    return self._sighting(name, found, took)
                asked_twice = True  # the race's timing follows from this round trip, so measure it once more
                continue
            if trio.current_time() - self._regrouped_at < _REGROUPING_SECONDS:
                spare_tries = _SPARE_TRIES
            elif answer.complete and (spare_tries := spare_tries - 1) < 0:
                raise UnknownNameError(
                    f"no node is named {name!r}: start it, or see 'gridnet status' for who is attached where"
                )
            await trio.sleep(_RETRY_SECONDS)

    async def run(self, keeper: Keeper, on_request: OnRequest) -> NoReturn:
        """Attach, and attach anew when the link is lost or goes quiet. The old one stays until then."""
        backoff = Backoff(0.05, 1)
        async with trio.open_nursery() as nursery:
            while True:
                try:
                    if attachment := await self._attach(keeper):
                        self._adopt(attachment)
                        nursery.start_soon(self._serve, attachment, on_request)
                except ConnectError as error:
                    self.failure = error
                except (OSError, ProtocolError, *LINK_LOST, trio.TooSlowError) as error:
                    self.failure = NoRouterError(f"the router didn't take this node on: {error!r}")
                self._changed.announce()
                tried = trio.current_time()
                with trio.CancelScope() as self._resting:
                    await backoff.wait()
                while self.attachment and not self.attachment.doubtful:
                    await self._changed.wait()
                if trio.current_time() - tried > 1.5:
                    backoff.reset()
        raise AssertionError("unreachable")

    async def _next_outcome(self) -> ConnectError | None:
        earlier = self.failure
        while not self.attachment and self.failure is earlier:
            await self._changed.wait()
        return None if self.attachment else self.failure

    async def _attach(self, keeper: Keeper) -> Attachment | None:
        self._attempts = Attempts()
        reached = await find_router(self._settings, self.dialler, self._attempts)
        if self.attachment and not self.attachment.doubtful:
            reached.close()  # the old router was only busy
            return None
        with ClosedOnError(reached.offer.sock):
            outside = await look_from_outside(self.dialler, reached)
        stream = reached.open_stream(keeper)
        try:
            with trio.fail_after(_CLAIM_SECONDS):
                return await self._claim(Link(stream, ToNode), reached, outside)
        except BaseException:
            stream.close(clean=False)
            raise

    async def _claim(self, link: Link, reached: Reached, outside: Outside) -> Attachment:
        router = reached.offer.welcome
        self._published = self._advert_with(outside, reached.round_trip)
        sealed = self._envelopes.seal(self._published, _ADVERT_CONTEXT)
        await link.send(Claim(self._holder, self._site or router.name, sealed))
        verdict = await link.receive()
        if not isinstance(verdict, Pong):
            raise denial_error(verdict) if isinstance(verdict, Denied) else ProtocolError("no verdict")
        place = Place(router.id, self._holder.name, self._holder.instance)
        return Attachment(link, reached, place, outside, self._envelopes, verdict)

    def _adopt(self, attachment: Attachment) -> None:
        if self.attachment:
            self.attachment.link.abort()
        if self.attachment or trio.current_time() - self._lost_at < float("inf"):
            self._regrouped_at = trio.current_time()
        self.attachment, self.failure = attachment, None
        self._site = self._site or attachment.router_name
        self._republish()

    async def _serve(self, attachment: Attachment, on_request: OnRequest) -> None:
        await attachment.serve(on_request, self._note_heartbeat, self._settings.timeouts.dead_path)
        if self.attachment is attachment:
            self.attachment, self.failure, self._lost_at = None, attachment.denial, trio.current_time()
            self._changed.announce()

    def _note_heartbeat(self) -> None:
        if self.attachment and self.attachment.doubtful:
            self._changed.announce()
        else:
            self._republish()

    def _republish(self) -> None:
        advert, old = self.advert(), self._published
        if self.attachment and old and (advert.endpoints, advert.outside) != (old.endpoints, old.outside):
            self._published = advert
            self.attachment.link.post(Advertise(self._envelopes.seal(advert, _ADVERT_CONTEXT)))

    def _advert_with(self, outside: Outside, round_trip: float) -> Advert:
        endpoints = own_endpoints(self._port, self._settings.forbid_networks)[:MAX_ENDPOINTS]
        host, port = self._settings.outside_address or (outside.host, 0)
        if outside.nat in (Nat.NONE, Nat.UNKNOWN) and not self._settings.outside_address:
            # Our end of the control link may be loopback, forbidden or gone.
            hosts = [endpoint.host for endpoint in endpoints]
            host = host if host in hosts[1:] else hosts[:2][-1]
        name, instance = self._holder.name, self._holder.instance
        return Advert(
            name, instance, tuple(endpoints), Endpoint(host, port or self._port), outside.nat, round_trip
        )

    def _sighting(self, name: str, found: Found, took: float) -> Sighting:
        try:
            advert: Advert = self._envelopes.open(found.advert, _ADVERT_CONTEXT, Advert)
        except ProtocolError as error:
            raise ConnectError(str(error)) from None
        if (advert.name, advert.instance) != (name, found.place.instance):
            raise ConnectError("a router passed on another node's addresses")
        return Sighting(found.place, found.site, advert, min(took + advert.round_trip, 1))
