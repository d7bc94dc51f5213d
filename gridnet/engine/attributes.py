"""What a task requires of its worker."""

import shlex
from collections.abc import Iterable, Mapping

from gridnet.errors import SettingsError

Requires = str | Iterable[str] | Mapping[str, object]


def parse_requires(requires: Requires) -> dict[str, str]:
    """Accept "gpu", ["gpu", "os=linux"] or {"gpu": "", "os": "linux"}. A value of "" matches any."""
    if isinstance(requires, Mapping):
        requires = [key if value is True else f"{key}={value}" for key, value in requires.items()]
    wanted = {}
    for text in [requires] if isinstance(requires, str) else requires:
        key, _, value = text.partition("=")
        if not key.strip():
            raise SettingsError(f"the requirement {text!r} has no key: write KEY or KEY=VALUE")
        wanted[key.strip()] = value.strip()
    return wanted


def describe(wanted: Mapping[str, str]) -> str:
    return f"a worker with {', '.join(_as_typed(wanted))}" if wanted else "a worker"


def worker_command(pool: str, wanted: Mapping[str, str]) -> str:
    options = [word for each in _as_typed(wanted) for word in ("--attribute", each)]
    return shlex.join(["gridnet", "worker", "--pool", pool, *options])


def _as_typed(wanted: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" if value else key for key, value in wanted.items()]
