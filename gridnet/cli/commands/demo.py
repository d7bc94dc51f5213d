"""`gridnet demo`."""

from typing import Annotated

import typer

from gridnet.cli.output import JsonOption, print_json

app = typer.Typer()


@app.command()
def demo(
    queens: Annotated[int, typer.Option(metavar="N", help="The size of the N-Queens board.")] = 18,
    loopback: Annotated[
        bool, typer.Option("--loopback", help="Use no namespaces: force each method on loopback.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Build a firewalled grid on this machine, show who reaches whom and how, and run N-Queens over it."""
    from gridnet.demo.tour import run_demo

    report = run_demo(queens, loopback=loopback, quiet=json)
    if json:
        print_json(report)
