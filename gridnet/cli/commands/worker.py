import logging
from functools import partial
from typing import Annotated

import typer

app = typer.Typer()


@app.command(rich_help_panel="Running a grid")
def worker(
    pool: Annotated[str, typer.Option(help="The pool to serve.")],
    workers: Annotated[
        int | None, typer.Option(min=1, show_default="one per core", help="How many worker processes.")
    ] = None,
    attribute: Annotated[
        list[str] | None, typer.Option(metavar="KEY[=VALUE]", help="What jobs can ask for, such as gpu.")
    ] = None,
    site: Annotated[
        str | None, typer.Option(show_default="the nearest router", help="Where this is.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Call the workers NAME-1, NAME-2 and so on.")] = None,
) -> None:
    """Lend this machine to a pool. The workers serve one run after another, until you stop them."""
    import trio

    from gridnet.pool import count_cores, run_workers
    from gridnet.pool.processes import until_sigterm

    count = workers or count_cores()
    attributes = dict(map(_key_and_value, attribute or []))
    logging.basicConfig(format="%(message)s")

    async def lend() -> None:
        start = partial(run_workers, pool, count, attributes=attributes, site=site, name=name)
        async with trio.open_nursery() as nursery:
            print(f"serving pool {pool}: {', '.join(await nursery.start(start))}", flush=True)

    trio.run(until_sigterm, lend)


def _key_and_value(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key.strip():
        raise typer.BadParameter(f"{text!r} has no key: write KEY or KEY=VALUE", param_hint="--attribute")
    return key.strip(), value.strip()
