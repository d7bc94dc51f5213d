"""A station's process. The agent turns into it, which saves starting another Python."""

import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import trio

from gridnet import daemon
from gridnet.deploy import stored
from gridnet.deploy.copying.grid import serve_files
from gridnet.deploy.deployment import deployments
from gridnet.deploy.site.station import LOOK_EVERY, Station, own_file
from gridnet.errors import GridnetError
from gridnet.keys import load_keys
from gridnet.settings import home_folder, load_settings
from gridnet.tasks import open_service_nursery
from gridnet.transport import sockets
from gridnet.transport.contacts import read_contacts
from gridnet.transport.pairs import leading_there
from gridnet_router import Router


def _peers() -> set[str]:
    """The sites that are up, and the routers that nodes with this home may attach to instead of ours."""
    settings = load_settings()
    links = {f"127.0.0.1:{each.link_port}" for each in deployments().values() if each.link_port}
    own = socket.gethostname(), os.getpid()
    others = (each for each in read_contacts(settings.home).values() if (each.host, each.pid) != own)
    nearby = {str(endpoint) for each in others for endpoint in leading_there(each.endpoints)[:1]}
    return links | nearby | set(map(str, settings.routers))


async def _serve(site: str, ready: Callable[[int], None]) -> None:
    with sockets.listen_within(load_settings().tcp_ports) as vacancy:
        port = vacancy.getsockname()[1]
    me = Station(os.getpid(), port, load_keys(home_folder()).fingerprint)
    links: dict[str, trio.CancelScope] = {}

    async def link(router: Router, peer: str, scope: trio.CancelScope) -> None:
        with scope:
            await router.keep_linked(peer)

    async def run_router(task_status: trio.TaskStatus[Router]) -> None:
        await daemon.run_router(site or None, f":{port}", [], nameserver=True, task_status=task_status)
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGHUP) as nudges:
        async with open_service_nursery() as nursery:
            router = await nursery.start(run_router)
            if site:
                await nursery.start(serve_files, site, router.address)
            stored.save(own_file(), me)
            ready(port)
            while True:
                with suppress(OSError, GridnetError):  # a shared home can be away for a while
                    if stored.load(own_file(), Station) != me:
                        return
                    peers = _peers()
                    for peer in links.keys() - peers:
                        links.pop(peer).cancel()
                    for peer in peers - links.keys():
                        nursery.start_soon(link, router, peer, links.setdefault(peer, trio.CancelScope()))
                with trio.move_on_after(LOOK_EVERY):
                    await anext(nudges)


def become_station(site: str, announce: Callable[[int], None]) -> None:
    """Go to the background and serve. The station of a `site` also gives the grid its files.

    `announce` gets the router's port, while standard output still leads to the caller.
    """

    def ready(port: int) -> None:
        announce(port)
        leave_terminal()

    log = own_file().with_suffix(".log")
    log.parent.mkdir(mode=0o700, exist_ok=True)
    os.chdir("/")
    leave_terminal = daemon.detach(log)
    daemon.start_logging(log)
    trio.run(_serve, site, ready)
