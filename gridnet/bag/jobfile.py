"""Lists of inputs, and job files: TOML with a `[[task]]` for each template, below the settings they share."""

import difflib
import re
import sys
import tomllib
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import msgspec

from gridnet.bag.errors import BagError
from gridnet.bag.task import Job, Template

VERSION = 1
MAX_BYTES = 64 * 2**20


def load_job(file: str | Path) -> Job:
    """Its relative paths start at its own folder."""
    data = _read(file)
    try:
        # Decimals stay as they were typed: the input 0.10 must not become 0.1.
        table = tomllib.loads(data.decode("utf-8-sig"), parse_float=str)
    except (ValueError, RecursionError) as error:
        raise BagError(f"can't read {file} as TOML in UTF-8: {error}") from None
    try:
        return Job(*_templates(table), folder=Path(file).parent)
    except BagError as error:
        raise BagError(f"{file}: {error}") from None


def load_inputs(file: str | Path, null: bool = False) -> list[str]:
    """One input a line, less blank lines and outer spaces; or with `null`, exactly what lies between NULs."""
    text = _read(file).decode("utf-8-sig", "surrogateescape")  # file names need not be UTF-8
    if null:
        return list(filter(None, text.split("\0")))
    if "\0" in text:
        raise BagError(f"{file} has NUL bytes: save it as UTF-8, or pass --null if they separate the inputs")
    return list(filter(None, map(str.strip, re.split("[\r\n]", text))))


def _read(file: str | Path) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source:
            data = source.read(MAX_BYTES + 1)
    except OSError as error:
        raise BagError(f"can't read {file}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise BagError(f"{file} is over {MAX_BYTES >> 20} MiB: is it the right file?")
    return data


def _templates(table: dict[str, Any]) -> list[Template]:
    shared = _checked_keys(table, "version", "task")
    if str(version := shared.pop("version", VERSION)) != str(VERSION):
        raise BagError(f"its version is {version!r}, and this gridnet reads version {VERSION}")
    entries = shared.pop("task", [{}])
    templates = []
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        where = f"[[task]] number {number}: " if entry else ""
        if not isinstance(entry, dict):
            raise BagError('write each task as a [[task]] table, with grid = "COMMAND" in it')
        settings = shared | _checked_keys(entry)
        if "grid" not in settings:
            raise BagError(f'{where}there is nothing to run: add grid = "COMMAND"')
        try:
            templates.append(msgspec.convert(settings, Template, strict=False))
        except msgspec.ValidationError as error:
            raise BagError(f"{where}{str(error).replace('$.', '')}") from None
    return templates


def _checked_keys(table: dict[str, Any], *further: str) -> dict[str, Any]:
    """Settings may be in any letter case. The names of files, in the tables below them, keep theirs."""
    known = [*Template.__struct_fields__, *further]
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise BagError("a setting is given twice, in different letter case")
    for key in lowered.keys() - known:
        close = difflib.get_close_matches(key, known, n=1)
        advice = f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(known)}"
        raise BagError(f"unknown setting {key!r}; {advice}")
    return lowered
