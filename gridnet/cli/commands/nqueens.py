"""`gridnet nqueens`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gridnet.cli.output import JsonOption, print_json

if TYPE_CHECKING:
    from gridnet.demo.queens import Count

app = typer.Typer()


@app.command()
def nqueens(
    n: Annotated[int, typer.Argument(metavar="N", help="The board's size, 1 to 27.")],
    pool: Annotated[str | None, typer.Option(help="Use this pool's workers, wherever they are.")] = None,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Local workers. Default: one per core, or none with --pool.")
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Keep progress here instead of in gridnet's home.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Count the solutions of N-Queens. If interrupted, the same command resumes."""
    import trio

    from gridnet.demo.queens.count import starting_point
    from gridnet.settings import home_folder

    if pool is None and workers == 0:
        raise typer.BadParameter("without --pool, at least one is needed", param_hint="--workers")
    file = checkpoint or home_folder() / "checkpoints" / f"nqueens-{n}.json"
    if done := starting_point(n, file).fraction:
        print(f"Resuming at {done:.1%} from {file}", file=sys.stderr)
    try:
        count = trio.run(_count, n, pool, workers, file)
    except* KeyboardInterrupt:
        if done := starting_point(n, file).fraction:
            print(f"Interrupted at {done:.1%}. The same command resumes from {file}", file=sys.stderr)
        raise
    if json:
        print_json(count)
    else:
        print(f"N={n}: {count.solutions:,} solutions, {count.unique:,} unique, in {count.seconds:.3f} s\n")
        print(count)


async def _count(n: int, pool_name: str | None, workers: int | None, checkpoint: Path) -> "Count":
    from rich.console import Console
    from rich.progress import Progress

    from gridnet.demo.queens import count_queens
    from gridnet.local import open_pool

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, auto_refresh=False
    ) as bar:
        task = bar.add_task("starting", total=1)
        async with open_pool(pool_name, workers=workers) as pool:

            def show(fraction: float) -> None:
                bar.update(
                    task, completed=fraction, description=f"N={n}, workers: {len(pool.workers)}", refresh=True
                )

            return await count_queens(pool, n, on_progress=show, checkpoint=checkpoint)
