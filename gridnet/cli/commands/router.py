import socket
from functools import partial
from pathlib import Path
from typing import Annotated

import trio
import typer
from typer import Option

from gridnet.address import ROUTER_PORT
from gridnet.settings import home_folder

app = typer.Typer()


@app.command(rich_help_panel="Running a grid")
def router(
    name: Annotated[str | None, Option(help="Its name, and its nodes' site. Default: the host's.")] = None,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Without HOST, on all addresses.")
    ] = f":{ROUTER_PORT}",
    peer: Annotated[
        list[str] | None, Option(metavar="ADDRESS", help="A router to link to: HOST:PORT or ssh://USER@HOST.")
    ] = None,
    nameserver: Annotated[bool, Option("--nameserver", help="Run a nameserver too.")] = False,
    detach: Annotated[
        bool, Option("--detach", help="Once up, go to the background and print the pid.")
    ] = False,
    log: Annotated[Path | None, Option(help="A file to log to, which is rotated.")] = None,
    metrics: Annotated[str | None, Option(metavar="[HOST:]PORT", help="Serve Prometheus metrics.")] = None,
) -> None:
    """Run a router: it finds nodes by name, and relays where nothing better works."""
    from gridnet import daemon

    run = partial(daemon.run_router, name, listen, peer or [], nameserver=nameserver, metrics=metrics)
    if detach:
        if log is None:
            home_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            log = home_folder() / f"router-{socket.gethostname()}.log"
        run = partial(run, on_ready=daemon.detach(log))
    daemon.start_logging(log)
    trio.run(run)
