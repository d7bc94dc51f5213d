from pathlib import Path
from typing import Annotated

import typer

from gridnet.cli.output import JsonOption, print_json

app = typer.Typer()


@app.command(rich_help_panel="Finding out")
def doctor(
    node: Annotated[
        str | None,
        typer.Argument(metavar="[NODE]", help="A node's name, or a listener's address.", show_default=False),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Connect every site to every other.")] = False,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Do --all, and write a page with the topology."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Examine this host, or the way to NODE, and say what would help."""
    import trio

    from gridnet.doctor import terminal
    from gridnet.doctor.host import examine_host
    from gridnet.doctor.matrix import examine_grid
    from gridnet.doctor.node import examine_node
    from gridnet.doctor.page import render_page
    from gridnet.doctor.reports import has_problem

    if node is not None and (everything or html):
        raise typer.BadParameter("--all and --html are about the whole grid: leave NODE out")
    if html and not html.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {html.parent}", param_hint="--html")
    if node is not None:
        way = trio.run(examine_node, node)
        (print_json if as_json else terminal.show_node)(way)
        well = way.reached
    elif everything or html:
        grid = trio.run(examine_grid)
        (print_json if as_json else terminal.show_grid)(grid)
        if html:
            html.write_text(render_page(grid), "utf-8")
            typer.echo(f"Wrote {html}", err=True)
        well = not has_problem(grid.verdict)
    else:
        here = trio.run(examine_host)
        (print_json if as_json else terminal.show_host)(here)
        well = here.router is not None and not has_problem(here.verdict)
    raise typer.Exit(0 if well else 1)


@app.command(rich_help_panel="Finding out")
def status(as_json: JsonOption = False) -> None:
    """List the routers, their links, their nodes and what they have relayed."""
    import trio

    from gridnet.doctor.status import read_status
    from gridnet.doctor.terminal import show_status

    (print_json if as_json else show_status)(trio.run(read_status))
