import logging
import resource
from contextlib import suppress

import typer

app = typer.Typer()


@app.command(rich_help_panel="Running a grid")
def nameserver() -> None:
    """Keep track of who is in which pool. Of several nameservers, one serves and the rest stand by."""
    import trio

    from gridnet.pool import run_nameserver

    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    with suppress(ValueError, OSError):  # a descriptor per member
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    trio.run(run_nameserver)
