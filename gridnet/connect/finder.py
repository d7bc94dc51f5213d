"""Finding the nearest router: among those named, or else by contact files and discovery."""

from functools import partial

import trio

from gridnet.address import RouterAddress
from gridnet.errors import NoRouterError, SshError
from gridnet.settings import Settings
from gridnet.transport.attempts import Attempts
from gridnet.transport.contacts import read_contacts
from gridnet.transport.discovery import discover
from gridnet.transport.doors import Reached, RouterDialler
from gridnet.transport.pairs import leading_there
from gridnet.transport.race import Turn, race
from gridnet.wire.control import Role, RouterHello

_HELLO = RouterHello(Role.NODE)
_STAGGER = 0.005  # of two routers that are equally near, the one named first wins
_REMEDY = "start one with 'gridnet router', or name one in GRIDNET_ROUTERS"


async def find_router(settings: Settings, dialler: RouterDialler, attempts: Attempts) -> Reached:
    async def reach(address: RouterAddress, delay: float, turn: Turn) -> Reached:
        await trio.sleep(delay)
        return await dialler.reach(address, _HELLO, attempts)

    if settings.routers:
        try:
            return await race(
                [[partial(reach, each, n * _STAGGER) for n, each in enumerate(settings.routers)]]
            )
        except OSError as error:
            named = ", ".join(map(str, settings.routers))
            advice = NoRouterError("no router answers there; start 'gridnet router', or correct the address")
            cause = error if isinstance(error, SshError) else advice
            raise attempts.error(f"attach to {named}", cause) from None

    async def by_contact_file(turn: Turn) -> Reached:
        return await dialler.reach_any([each for contact in contacts for each in contact], _HELLO, attempts)

    async def by_discovery(turn: Turn) -> Reached:
        endpoints = await discover(settings, dialler.credential.key) if settings.discover else ()
        return await dialler.reach_any(leading_there(endpoints), _HELLO, attempts)

    contacts = [leading_there(contact.endpoints) for contact in read_contacts(settings.home).values()]
    try:
        return await race([[by_contact_file, by_discovery]])
    except OSError:
        raise NoRouterError(
            f"no router {'answers' if contacts else 'is known'}: {_REMEDY}", attempts
        ) from None
