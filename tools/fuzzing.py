"""Runs atheris on each parser of tests/parsers.py, in a process of its own, starting from its samples."""

import argparse
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gridnet", "tomllib", "ipaddress"]):
    from gridnet.errors import GridnetError
    from tests.parsers import PARSERS


def fuzz(name, seconds, corpus):
    parse, samples = PARSERS[name]
    for number, sample in enumerate(samples):
        Path(corpus, f"sample-{number}").write_bytes(sample)

    @atheris.instrument_func
    def try_input(data):
        with suppress(GridnetError):
            parse(data)

    options = f"-max_total_time={seconds} -timeout=10 -seed=1 -print_final_stats=1 -artifact_prefix={name}-"
    atheris.Setup([sys.argv[0], *options.split(), corpus], try_input)
    atheris.Fuzz()


def survives(name, seconds):
    with tempfile.TemporaryDirectory() as corpus:
        command = [sys.executable, "-m", __spec__.name, name, f"--seconds={seconds}", f"--corpus={corpus}"]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if run.returncode:
        print(f"{name}: FAILED\n{run.stdout[-2000:]}\n{run.stderr[-600:]}", flush=True)
    else:
        inputs = int(re.search(r"number_of_executed_units: (\d+)", run.stderr)[1])
        print(f"{name}: {inputs:,} inputs, no fault", flush=True)
    return not run.returncode


if __name__ == "__main__":
    command_line = argparse.ArgumentParser("tools/fuzz")
    command_line.add_argument("parsers", nargs="*", help=f"default: all of {', '.join(PARSERS)}")
    command_line.add_argument("--seconds", type=int, default=20, help="for each parser")
    command_line.add_argument("--corpus", help=argparse.SUPPRESS)
    arguments = command_line.parse_args()
    if unknown := set(arguments.parsers) - set(PARSERS):
        command_line.error(f"there is no parser {unknown.pop()!r}")
    if arguments.corpus:
        fuzz(arguments.parsers[0], arguments.seconds, arguments.corpus)
    failed = [name for name in arguments.parsers or PARSERS if not survives(name, arguments.seconds)]
    sys.exit(bool(failed))
