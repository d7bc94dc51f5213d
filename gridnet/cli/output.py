"""What the reporting commands share."""

from typing import Annotated

import msgspec
import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def print_json(report: object) -> None:
    typer.echo(msgspec.json.format(msgspec.json.encode(report)))
