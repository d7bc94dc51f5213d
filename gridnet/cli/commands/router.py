from typing import Annotated

import typer

from gridnet.address import ROUTER_PORT

app = typer.Typer()


@app.command(rich_help_panel="Running a grid")
def router(
    name: Annotated[
        str | None, typer.Option(help="Its name, and its nodes' site. Default: the host's.")
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Without HOST, on all addresses.")
    ] = f":{ROUTER_PORT}",
    peer: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST:PORT|ssh://…", help="A router to link to; may be repeated."),
    ] = None,
    nameserver: Annotated[bool, typer.Option("--nameserver", help="Run a nameserver too.")] = False,
) -> None:
    """Run a router: it finds nodes by name, and relays where nothing better works."""
    import logging

    import trio

    from gridnet.daemon import run_router

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    trio.run(run_router, name, listen, peer or [], nameserver)
