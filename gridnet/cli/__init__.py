"""The `gridnet` command. It parses, calls and prints; the work is done elsewhere."""

import atexit
import gc
import importlib
import io
import pkgutil
import sys

import typer

from gridnet.cli import commands
from gridnet.errors import GridnetError


def main() -> None:
    atexit.register(gc.freeze)  # or the search for cycles at exit takes a tenth of a short command
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app = typer.Typer(
        help="Connects any two programs, whatever lies between them.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    try:
        app(prog_name="gridnet")
    except* (GridnetError, OSError) as group:
        print(f"gridnet: {_first(group)}", file=sys.stderr)
        sys.exit(1)
    except* KeyboardInterrupt:
        sys.exit(130)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
