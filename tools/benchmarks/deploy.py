"""How long `gridnet up`, `run`, `cp` and `down` take: whole commands, from behind a NAT, with a real sshd."""

import os
import shutil
import statistics
import time
from contextlib import contextmanager

from gridnet.lab import Lab
from tests.deploy.world import BARE_PYTHON, open_world
from tools.benchmarks.scorecard import main, score
from tools.benchmarks.targets import AtMost, rounded

ROUNDS = 3
DELAY = 0.015  # each way


@contextmanager
def new_world(delay=DELAY):
    with Lab() as lab, open_world(lab, delay) as world:
        world.gridnet("down")
        yield world


def seconds(function, *args, **options):
    began = time.perf_counter()
    function(*args, **options)
    return time.perf_counter() - began


def show(label, *times):
    print(f"  {label}: {rounded(statistics.median(times))} s", flush=True)


def up():
    print(f"One site, {2000 * DELAY:g} ms away; medians of {ROUNDS}")
    with new_world() as world:
        world.add("box")
        first = seconds(world.gridnet, "up box")
        world.gridnet("down")
        commands = "up box", "up box", "run box -- true", "down"
        rounds = [[seconds(world.gridnet, each) for each in commands] for _ in range(ROUNDS)]
    fresh, again, run, down = zip(*rounds, strict=True)
    score("up, installed by an earlier up", statistics.median(fresh), AtMost(3), " s")
    score("the first up, installed with pip (once)", first, AtMost(3), " s")
    show("up, while it is up", *again)
    show("run, of true", *run)
    show("down", *down)


def install():
    print("The first up of a site with only Python and no internet")
    with new_world() as world:
        for name, settings in ("least", {"extras": []}), ("all", {}):
            world.add(name, python=BARE_PYTHON, **settings)
            show(f"{name} extras", seconds(world.gridnet, "up", name))


def copy():
    print(f"Copying to a site that is up, with no delay; medians of {ROUNDS}")
    with new_world(delay=0) as world:
        home = world.add("box", sshd=["Subsystem=sftp internal-sftp"])
        world.gridnet("up box")
        for name, count, size in ("large", 1, 500_000_000), ("small", 2000, 4000):
            (world.desk / name).mkdir()
            for number in range(count):
                (world.desk / name / str(number)).write_bytes(os.urandom(size))
            commands = {
                "gridnet cp by ssh": ["gridnet", "cp", name, "box:copy"],
                "gridnet cp by the grid": ["gridnet", "cp", name, "gridnet://box/~/copy"],
                "scp -r": ["scp", "-r", "-F", world.servers["box"].config, name, f"box:{home}/copy"],
            }
            times = {label: [] for label in commands}
            for label in [*commands] * ROUNDS:
                times[label].append(seconds(world.laptop.run, commands[label], cwd=world.desk))
                shutil.rmtree(home / "copy")
            for label, each in times.items():
                show(f"{count} x {size:,} bytes, {label}", *each)


if __name__ == "__main__":
    main(__doc__, up, install, copy)
