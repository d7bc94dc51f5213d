from pathlib import Path
from typing import Annotated

import typer

from gridnet import keys
from gridnet.errors import SettingsError
from gridnet.settings import home_folder

app = typer.Typer()
key_app = typer.Typer(help="Show, export or rotate the grid key.", no_args_is_help=True)
app.add_typer(key_app, name="key", rich_help_panel="Running a grid")


@app.command(rich_help_panel="Running a grid")
def init() -> None:
    """Make the grid key, unless there is one."""
    home = home_folder()
    made = keys.create_key(home)
    fingerprint = keys.load_keys(home).fingerprint
    print(f"{'Made' if made else 'Kept'} the key of grid {fingerprint}: {home / 'key'}")
    print("Copy that file to the GRIDNET_HOME of every machine that doesn't share this one.")


@key_app.command()
def fingerprint() -> None:
    """Print a name for the key that is safe to compare in public."""
    print(keys.load_keys(home_folder(), joining=True).fingerprint)


@key_app.command()
def export_router(file: Annotated[Path, typer.Argument(help="A new file to write.")]) -> None:
    """Write a key with which a host can be a router, but can't read or pose as a member."""
    try:
        keys.export_router_key(home_folder(), file)
    except FileExistsError:
        raise SettingsError(f"{file} exists, and keys are never overwritten: name a new file") from None
    print(f"Copy {file} to the router's GRIDNET_HOME, under the name 'key'.")


@key_app.command()
def rotate() -> None:
    """Replace the grid key. Whoever has only the old one is shut out as programs restart."""
    retired = keys.rotate_key(home_folder())
    print(
        f"Made the key of grid {keys.load_keys(home_folder()).fingerprint}; the old one is kept as {retired}."
    )
    print("Copy the new key to every other home, export router keys again, and restart routers and nodes.")
