"""Results as Markdown. `samples` maps a row to a route to its figures, which are none if it failed."""

import os
import platform
import re
import ssl
import subprocess
from contextlib import suppress
from importlib.metadata import distributions, version
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tools.benchmarks.streams.rig import LIBP2P_PYTHON
from tools.benchmarks.streams.routes import ROUTES
from tools.benchmarks.streams.rows import ROWS
from tools.benchmarks.targets import markdown_table, rounded

_TABLES = [
    ["1m", "64k", "4k", "64"],
    ["round-trip", "connect", "beside-bulk"],
    ["100", "5000", "delay"],
    ["dask"],
    ["stream-memory", "router-memory", "idle"],
]


class Verdict(NamedTuple):
    row: str
    route: str
    peer: str
    figure: str
    target: str
    met: bool


def verdicts(samples):
    """One for each target whose routes were run."""
    for name, figures in samples.items():
        row = ROWS[name]
        for route, bound, peer in row.targets:
            if route not in figures or (peer and peer not in figures):
                continue
            unit = "x" if peer else f" {row.unit}"
            text, met = "failed", False
            if figures[route] and (not peer or figures[peer]):
                figure = median(figures[route]) / (median(figures[peer]) if peer else 1)
                text, met = rounded(figure) + unit, bound.holds_for(figure)
            against = ROUTES[peer].label if peer else ""
            yield Verdict(row.title, ROUTES[route].label, against, text, f"{bound}{unit}", met)


def as_markdown(machine, samples):
    tables = [_figures(samples, shown) for rows in _TABLES if (shown := [r for r in rows if r in samples])]
    if lines := [[*verdict[:-1], "met" if verdict.met else "**missed**"] for verdict in verdicts(samples)]:
        tables.insert(0, markdown_table(["measure", "of", "against", "measured", "target", ""], lines))
    return "\n\n".join([*tables, f"Each figure is a median, ± half the range of its samples. {machine}"])


def _figures(samples, rows):
    heading = ["", *(f"{ROWS[row].title}, {ROWS[row].unit}" for row in rows)]
    lines = [
        [route.label, *(_cell(samples[row].get(name)) for row in rows)]
        for name, route in ROUTES.items()
        if any(name in samples[row] for row in rows)
    ]
    return markdown_table(heading, lines)


def _cell(figures):
    if not figures:
        return "" if figures is None else "failed"
    middle = median(figures)
    spread = f" ± {(max(figures) - min(figures)) / 2 / middle:.0%}" if len(figures) > 1 else ""
    return rounded(middle) + spread


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}",
        f"Linux {platform.release().partition('-')[0]}",
        f"Python {platform.python_version()} with {' '.join(ssl.OPENSSL_VERSION.split()[:2])}",
        *(f"{package} {version(package)}" for package in ("trio", "cryptography", "distributed")),
    ]
    for name, command in ("OpenSSH", ["ssh", "-V"]), ("haproxy", ["haproxy", "-v"]):
        with suppress(FileNotFoundError):
            said = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
            parts.append(f"{name} {re.search(r'[0-9][0-9.p]+', said)[0]}")
    folders = list(map(str, LIBP2P_PYTHON.parents[1].glob("lib/*/site-packages")))
    parts += [f"py-libp2p {found.version}" for found in distributions(name="libp2p", path=folders)]
    return f"Measured on {', '.join(parts)}."
