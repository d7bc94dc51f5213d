"""What every examination starts with: becoming a node if that is possible, and noting how that went."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from gridnet.address import Outcome
from gridnet.connect.factory import SocketFactory, open_factory
from gridnet.connect.probes import ports_as_text
from gridnet.doctor.measurements import probe_large_packets, way_round_the_router
from gridnet.doctor.reports import HostReport, InterfaceReport, PortRange, RouterCheck, Status
from gridnet.doctor.routers import RollCall
from gridnet.doctor.status import describe
from gridnet.errors import ConnectError, PortInUseError, SettingsError
from gridnet.keys import Keys, load_keys
from gridnet.settings import Settings, home_folder, load_settings
from gridnet.tasks import open_service_nursery
from gridnet.transport import sockets
from gridnet.transport.doors import RouterDialler, TcpDoor
from gridnet.transport.handshake import Credential
from gridnet.transport.interfaces import interfaces, is_among, link_to, parse_host
from gridnet.wire.members import Nat
from gridnet.wire.preamble import Suite


@dataclass
class Examination:
    """`factory` is `None` where a program of the user's couldn't start either."""

    here: HostReport
    roll_call: RollCall
    factory: SocketFactory | None = None

    async def survey(self) -> Status | None:
        """Complete `here.routers`, and return the grid as its routers describe it, if they do."""
        status = None
        if self.factory and self.factory.attached:
            with suppress(ConnectError):
                status = await describe(self.factory)
        self.here.routers = await self.roll_call.finish()
        if status:
            for check in self.here.routers:
                check.linked = _is_linked(check, status)
        return status


@asynccontextmanager
async def open_examination() -> AsyncIterator[Examination]:
    try:
        settings, fault = load_settings(), None
    except SettingsError as error:
        settings, fault = Settings(home_folder()), f"{error}: correct that setting"
    async with open_service_nursery() as nursery, AsyncExitStack() as stack:
        examination = Examination(_look_around(settings), RollCall(settings, nursery))
        here, roll_call = examination.here, examination.roll_call
        if fault:
            here.obstacle, here.settings_usable = fault, False
            yield examination
            return
        try:
            keys = _read_key(settings)
            here.grid = keys.fingerprint
            dialler = RouterDialler(settings, Credential(Suite.ROUTER, keys.router), nursery)
            if await roll_call.is_worth_attaching(dialler):
                examination.factory = factory = await stack.enter_async_context(open_factory())
                roll_call.check_logins(factory.node.uplink.dialler)
                await _note_attachment(here, factory, roll_call)
        except (SettingsError, PortInUseError) as error:
            here.obstacle = str(error)
        except ConnectError as error:
            roll_call.recall_logins(error.attempts)
            named = {check.outcome for check in await roll_call.finish() if check.named}
            if named & {Outcome.OK, Outcome.NOT_TRIED}:  # otherwise the checks say why
                here.obstacle = error.reason
        yield examination


def _read_key(settings: Settings) -> Keys:
    """Unlike a node, the doctor never makes a key: that would found a new grid."""
    if not settings.routers and not (settings.home / "key").exists():
        raise SettingsError(
            f"there is no grid key in {settings.home}: copy the file 'key' there from a member "
            "of your grid, or start a new grid with 'gridnet init'"
        )
    return load_keys(settings.home, joining=True)


async def _note_attachment(here: HostReport, factory: SocketFactory, roll_call: RollCall) -> None:
    uplink = factory.node.uplink
    if not uplink.attachment and any(check.ok for check in await roll_call.finish()):
        try:
            await uplink.attached()
        except ConnectError as error:
            here.obstacle = error.reason
    if attachment := uplink.attachment:
        advert, door = uplink.advert(), attachment.door
        here.router, here.site, here.nat = attachment.router_name, factory.site, advert.nat
        if isinstance(door, TcpDoor) and advert.nat is Nat.NONE:
            here.router_is_near = is_near(door.pair.target.host)
        if advert.nat is not Nat.UNKNOWN or factory.settings.outside_address:
            here.public_address = advert.outside.host
        here.large_packets = await probe_large_packets(way_round_the_router(factory), 2 * advert.round_trip)


def is_near(host: str) -> bool:
    return parse_host(host).is_loopback or link_to(host) is not None


def _is_linked(check: RouterCheck, status: Status) -> bool | None:
    if any(router.id == check.id or router.addresses == check.advertised for router in status.routers):
        return True
    return False if status.complete and (check.ok or not check.named) else None


def _look_around(settings: Settings) -> HostReport:
    found = [
        InterfaceReport(
            each.name,
            f"{each.host}/{each.network.prefixlen}",
            each.speed or None,
            is_among(each.host, settings.forbid_networks),
        )
        for each in interfaces()
    ]
    ports = settings.tcp_ports
    usable = PortRange(ports_as_text(ports), len(ports), sum(map(_is_free, ports))) if ports else None
    return HostReport(host=socket.gethostname(), home=str(settings.home), interfaces=found, tcp_ports=usable)


def _is_free(port: int) -> bool:
    with suppress(OSError), sockets.listen("", port):
        return True
    return False
