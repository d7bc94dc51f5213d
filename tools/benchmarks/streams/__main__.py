"""gridnet's streams beside their peers, in separate processes and in turns. Exits with 1 on a miss."""

import argparse
import json
import random
import signal
import sys
import time
from itertools import groupby
from pathlib import Path

from gridnet.lab import LabUnavailableError
from tools.benchmarks.scorecard import isolate
from tools.benchmarks.streams import report
from tools.benchmarks.streams.processes import RouteError
from tools.benchmarks.streams.rig import open_rig
from tools.benchmarks.streams.routes import ROUTES
from tools.benchmarks.streams.rows import ROWS


def measure(row, rig, routes, rounds, seconds):
    """Each round takes one sample of each route, in a new order."""
    figures, order = {route: [] for route in routes}, list(routes)
    for number in range(rounds):
        random.Random(number).shuffle(order)
        for route in list(order):
            try:
                figures[route].append(row.sample(rig, route, seconds))
            except (RouteError, OSError) as error:
                print(f"{route} failed: {error}", file=sys.stderr)
                figures[route].clear()
                order.remove(route)
                rig.forget(ROUTES[route].make)
    return figures


def chosen_routes(row, options):
    in_targets = {route for target in row.targets for route in target}
    routes = [route for route in row.routes if route in (options.only or ROUTES)]
    return [route for route in routes if route in in_targets or not options.targets]


def measure_all(options):
    samples = {}
    for round_trip, group in groupby(options.rows, lambda name: ROWS[name].round_trip):
        names = list(group)
        try:
            with open_rig(round_trip) as rig:
                for name in names:
                    row, began = ROWS[name], time.monotonic()
                    rounds, seconds = options.rounds or row.rounds, options.seconds or row.seconds
                    samples[name] = measure(row, rig, chosen_routes(row, options), rounds, seconds)
                    print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
        except LabUnavailableError as error:
            print(error, file=sys.stderr)
            samples |= {name: {route: [] for route in chosen_routes(ROWS[name], options)} for name in names}
    return samples


def parse_arguments():
    parser = argparse.ArgumentParser("tools/benchmark", description=__doc__)
    others = sorted(
        file.stem for file in Path(__file__).parents[1].glob("*.py") if "__main__" in file.read_text()
    )
    parser.epilog = f"`tools/benchmark NAME` runs another benchmark instead: {', '.join(others)}."
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"all by default: {', '.join(ROWS)}")
    parser.add_argument(
        "--only", type=lambda text: text.split(","), metavar="A,B", help=f"routes: {', '.join(ROUTES)}"
    )
    parser.add_argument("--targets", action="store_true", help="only the routes that targets name")
    parser.add_argument("--rounds", type=int, help="samples of each route")
    parser.add_argument("--seconds", type=float, help="the length of a sample")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all samples there")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw an SVG chart there")
    parser.add_argument(
        "--load", type=Path, metavar="FILE", help="report on what --json wrote; measure nothing"
    )
    options = parser.parse_args()
    for given, known in (options.rows, ROWS), (options.only or [], ROUTES):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"there is no {unknown[0]!r}: choose from {', '.join(known)}")
    options.rows = [name for name in options.rows or ROWS if chosen_routes(ROWS[name], options)]
    if not options.rows:
        parser.error("none of those rows has any of those routes")
    return options


def main():
    options = parse_arguments()
    isolate()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # so that the children are stopped too
    if options.load:
        results = json.loads(options.load.read_text())
    else:
        results = {"machine": report.describe_machine(), "samples": measure_all(options)}
    samples = results["samples"]
    print(report.as_markdown(results["machine"], samples))
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    if options.chart:
        from tools.benchmarks.streams.chart import draw

        options.chart.write_text(draw(samples))
    failed = any(not figures for row in samples.values() for figures in row.values())
    sys.exit(failed or not all(verdict.met for verdict in report.verdicts(samples)))


if __name__ == "__main__":
    main()
