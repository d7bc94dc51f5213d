"""The one process that stays on a site, and on this machine: a router, with a nameserver beside it.

It lives as long as its file in the home does. So a login to any of a site's frontends can end it.
"""

import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil
from msgspec import Struct

from gridnet.deploy import stored
from gridnet.deploy.site.processes import wait_until_gone
from gridnet.keys import load_keys
from gridnet.settings import home_folder

_MODULE = "gridnet.deploy.site.agent"  # which becomes the station
LOOK_EVERY = 3.0  # at its file and its peers; SIGHUP makes it look at once


class Station(Struct):
    pid: int
    port: int
    grid: str
    version: Literal[1] = 1

    def process(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if _MODULE in process.cmdline() and process.environ().get("GRIDNET_HOME") == str(home_folder()):
                return process
        return None

    def nudge(self) -> None:
        with suppress(psutil.Error):
            if process := self.process():
                process.send_signal(signal.SIGHUP)


def running() -> Station | None:
    """This host's station, if it runs with the home's present key."""
    station = stored.load(own_file(), Station)
    is_alive = station and station.process() and station.grid == load_keys(home_folder()).fingerprint
    return station if is_alive else None


def nudge() -> None:
    if station := stored.load(own_file(), Station):
        station.nudge()


def stop(*, everywhere: bool = False) -> None:
    """End this host's station. Those of other hosts with this home end within `LOOK_EVERY`."""
    station = stored.load(own_file(), Station)
    for file in list(own_file().parent.glob("*.json")) if everywhere else [own_file()]:
        file.unlink(missing_ok=True)
    if station and (process := station.process()):
        station.nudge()
        wait_until_gone([process])


def own_file() -> Path:
    return home_folder() / "stations" / f"{socket.gethostname()}.json"
