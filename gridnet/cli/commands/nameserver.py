import logging

import typer

app = typer.Typer()


@app.command(rich_help_panel="Running a grid")
def nameserver() -> None:
    """Keep track of who is in which pool. Of several nameservers, one serves and the rest stand by."""
    import trio

    from gridnet.pool import run_nameserver
    from gridnet.transport.sockets import raise_descriptor_limit

    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    raise_descriptor_limit()
    trio.run(run_nameserver)
