import logging

import typer

app = typer.Typer()


@app.command()
def nameserver() -> None:
    """Keep track of who is in which pool. Of several nameservers, one serves and the rest stand by."""
    import trio

    from gridnet.pool import run_nameserver

    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    trio.run(run_nameserver)
