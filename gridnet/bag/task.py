"""Tasks: as users describe them, and with every placeholder worked out."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from gridnet.bag.errors import BagError
from gridnet.bag.shell import fill, mentioned_in, script_for, variables_for
from gridnet.engine.attributes import parse_requires
from gridnet.errors import SettingsError

MAX_TASKS = 1_000_000
MAX_TEXT = 100_000  # bytes in a command or an input: Linux passes no longer string to a program
RESULTS = "gridnet-results"

Files = str | list[str] | dict[str, str]  # paths, or for each name in the scratch folder its path at home


class Template(Struct, frozen=True, forbid_unknown_fields=True):
    """One task, or with `inputs` one for each of them."""

    grid: str
    inputs: list[str | int] | None = None
    init: str = ""
    final: str = ""
    put: Files = []
    mirror: Files = []
    get: Files | None = None
    requires: str | list[str] | dict[str, str | int | bool] = []
    repeatable: bool = False
    timeout: float | None = None


class Task(Struct, frozen=True, gc=False):
    """`put`, `mirror` and `get` map names in the scratch folder to paths that start at the job's folder."""

    number: int
    key: str  # stands for it in a journal, and doesn't depend on where or how often it may run
    input: str | None
    template: Template
    steps: dict[str, str]  # the scripts of "init", "grid" and "final", if it has them
    put: dict[str, str]
    mirror: dict[str, str]
    get: dict[str, str]

    @property
    def label(self) -> str:
        return self.template.grid.strip().partition("\n")[0] if self.input is None else self.input

    @property
    def variables(self) -> dict[str, str]:
        return variables_for(self.input, self.number)

    def mentioned(self) -> set[str]:
        """Relative paths that its command may be naming, and that `put`, `mirror` and `get` don't cover."""
        listed = self.put.keys() | self.mirror.keys() | (self.get.keys() - {posixpath.normpath(self.label)})
        names = map(posixpath.normpath, mentioned_in(self.template.grid, self.variables))
        return {
            name
            for name in names
            if not posixpath.isabs(name) and not any(f"{name}/".startswith(f"{each}/") for each in listed)
        }


class Job:
    """The tasks of some templates, numbered from 1. Raises `BagError` for a bad one.

    Relative paths start at `folder`, where `init` and `final` steps run.
    """

    def __init__(self, *templates: Template, folder: str | Path = ".") -> None:
        if sum(len(template.inputs or [None]) for template in templates) > MAX_TASKS:
            raise BagError(f"a job has at most {MAX_TASKS:,} tasks: split it, or give each task more to do")
        self.folder = Path(folder).resolve()
        self.tasks: list[Task] = []
        for template in templates:
            try:
                _check(template)
                for text in [None] if template.inputs is None else map(str, template.inputs):
                    self.tasks.append(_fill_in(template, text, len(self.tasks) + 1))
            except (BagError, SettingsError) as error:
                raise BagError(f"task {len(self.tasks) + 1}: {error}") from None
            except UnicodeEncodeError as error:
                raise BagError(f"this locale can't encode {error.object!a:.80}: set PYTHONUTF8=1") from None
        self._check_destinations()

    @cached_property
    def key(self) -> str:
        return _digest(task.key for task in self.tasks)

    @property
    def results(self) -> str:
        """Holds a folder for each task that has no `get` and made files."""
        return f"{RESULTS}/{self.key[:8]}"

    def _check_destinations(self) -> None:
        writers: dict[str, Task] = {}
        for task in self.tasks:
            for path in task.get.values():
                if (place := posixpath.normpath(f"{self.folder / path}")) in writers:
                    raise BagError(
                        f"tasks {writers[place].number} and {task.number} would both write {path}: "
                        "put {} or {#} in its name"
                    )
                writers[place] = task


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(texts))).hexdigest()[:16]


def _check(template: Template) -> None:
    parse_requires(template.requires)
    if not template.grid.strip():
        raise BagError("its command is empty")
    if template.timeout is not None and not 0 < template.timeout < 1e9:
        raise BagError("its timeout must be a number of seconds above 0")


def _fill_in(template: Template, text: str | None, number: int) -> Task:
    commands = {"init": template.init, "grid": template.grid, "final": template.final}
    texts = [*commands.values(), text or ""]
    if any("\0" in each or len(os.fsencode(each)) > MAX_TEXT for each in texts):
        raise BagError(f"commands and inputs are text of at most {MAX_TEXT:,} bytes, without NULs")
    variables = variables_for(text, number)
    steps = {step: script_for(command, variables) for step, command in commands.items() if command}
    put, mirror, get = (
        _files(each or [], variables) for each in (template.put, template.mirror, template.get)
    )
    if both := put.keys() & mirror.keys():
        raise BagError(f"{min(both)!r} is both put and mirrored: choose one")
    for files in (put, mirror, get):
        texts += ["", *(each for pair in sorted(files.items()) for each in pair)]
    return Task(number, f"{number}-{_digest(texts)}", text, template, steps, put, mirror, get)


def _files(files: Files, variables: dict[str, str]) -> dict[str, str]:
    pairs: Iterable[tuple[str, str]]
    if isinstance(files, dict):
        pairs = files.items()
    else:
        pairs = [("", path) for path in ([files] if isinstance(files, str) else files)]
    resolved: dict[str, str] = {}
    for name, pattern in pairs:
        if re.match(r"[a-z][a-z0-9+]*://", pattern):
            raise BagError(f"{pattern} is not a file of this machine: copy it in an init or final step")
        path = fill(posixpath.expanduser(pattern), variables)
        name = fill(name, variables) or (
            posixpath.basename(path.rstrip("/")) if posixpath.isabs(path) else path
        )
        if not path or not name or "\0" in name + path or posixpath.isabs(name):
            raise BagError(f"{name or path!r} is not a usable name for a file in the scratch folder")
        path = posixpath.normpath(path)
        if resolved.setdefault(posixpath.normpath(name), path) != path:
            raise BagError(f"two files are both called {name!r} in the scratch folder: name them in a table")
    return resolved
