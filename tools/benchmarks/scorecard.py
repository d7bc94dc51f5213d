"""For benchmarks that are a few named measurements, each printed beside its target."""

import argparse
import os
import sys
import tempfile

from gridnet.transport.interfaces import interfaces
from gridnet.transport.sockets import raise_descriptor_limit
from tools.benchmarks.targets import rounded

_missed = []


def score(label, figure, target, unit=""):
    if not target.holds_for(figure):
        _missed.append(label)
    print(f"  {label}: {rounded(figure)}{unit} (target {target}{unit})", flush=True)


def isolate():
    """Ignore the user's settings, stay off the network, and allow many descriptors."""
    raise_descriptor_limit()
    for variable in [name for name in os.environ if name.startswith("GRIDNET_")]:
        del os.environ[variable]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed gridnet has its bytecode
    os.environ["GRIDNET_FORBID_NETWORKS"] = ",".join(each.host for each in interfaces())  # loopback only


def main(description, *measurements):
    """Runs those named on the command line, or all, in a grid of their own. Exits with 1 on a miss."""
    by_name = {each.__name__.replace("_", "-"): each for each in measurements}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(by_name)}")
    names = parser.parse_args().names or by_name
    if unknown := set(names) - by_name.keys():
        parser.error(f"there is no measurement {unknown.pop()!r}: choose from {', '.join(by_name)}")
    isolate()
    for name in names:
        with tempfile.TemporaryDirectory() as os.environ["GRIDNET_HOME"]:
            by_name[name]()
    sys.exit(f"missed: {'; '.join(_missed)}" if _missed else 0)
