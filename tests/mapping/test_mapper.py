"""On a pool with a slow worker and a fast one, which differ in how long they sleep."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gridnet.engine.errors import EngineWarning
from gridnet.mapping import Mapper, MappingError, task
from tests.engine.grid import PATIENCE, lines_of
from tests.grid import wait_until

nap = task(cost=1)(lambda: time.sleep(float(Path(os.environ["NAP"]).read_text())))
whoami = task(cost=100)(lambda *inputs: os.environ["ME"])


@pytest.fixture(scope="module")
def naps(module_grid):
    for name in ("slow", "fast"):
        module_grid.worker("p", name, f"--attribute={name}", ME=name, NAP=str(module_grid.home / name))

    def set_naps(**seconds):
        for name, each in seconds.items():
            (module_grid.home / name).write_text(str(each))

    return set_naps


@pytest.fixture
def mapper(grid, naps, request):
    naps(slow=0.4, fast=0.01)
    with Mapper("p", benchmark=nap, refresh=getattr(request, "param", 600)) as mapper:
        yield mapper


def test_calls_blocking_or_not(mapper, tmp_path):
    assert mapper.call(divmod, 7, 2) == (3, 1)
    waiting = mapper.submit(lambda: [time.sleep(0.01) for _ in iter((tmp_path / "go").exists, True)] and 2)
    with pytest.raises(TimeoutError):
        waiting.result(timeout=0.2)
    assert not waiting.done()
    nested = mapper.submit(lambda table, *, by: table["x"][0] * by, {"x": [waiting]}, by=waiting)
    (tmp_path / "go").touch()
    assert nested.result() == 4 and waiting.done()


def test_a_group_runs_where_its_plan_says(mapper):
    with mapper.group() as group:
        first = group.submit(whoami)
        second = group.submit(task(requires="slow")(whoami.function), first)
        assert not group.plans and [step.worker for step in group.plan.steps] == ["fast-1", "slow-1"]
        assert not first.done()
    assert (first.result(), second.result()) == ("fast", "slow")
    assert [step.needs for step in group.plan.steps] == [(), (1,)]
    assert "fast-1" in str(group.plan).splitlines()[1]


def test_a_group_can_branch_on_its_own_results(mapper):
    with mapper.group() as group:
        value = group.submit(int, "6")
        while group.submit(lambda x: x < 20, value).result():
            value = group.submit(lambda x: 2 * x, value)
        with pytest.raises(MappingError, match=r"\.result\(\)"):
            bool(value)
    assert value.result() == 24
    assert [len(plan.steps) for plan in group.plans] == [2, 2, 2]


@pytest.mark.parametrize("mapper", [0], indirect=True)
def test_speeds_are_measured_again(mapper, naps):
    assert mapper.call(whoami) == "fast"
    naps(slow=0.01, fast=0.4)
    assert mapper.call(whoami) == "slow"


def test_errors_reach_whoever_needs_the_result(mapper, tmp_path):
    with pytest.raises(ZeroDivisionError):
        mapper.call(str, mapper.submit(lambda: 1 / 0))
    with pytest.raises(RuntimeError, match="SystemExit"):
        mapper.call(sys.exit, 3)
    with pytest.raises(MappingError, match="nbytes"):
        mapper.submit(task(cost=len)(sum), mapper.submit(list))
    with pytest.raises(MappingError, match="from 0 up"):
        mapper.submit(task(cost=float("nan"))(int))
    with pytest.raises(KeyError), mapper.group() as group:
        given_up = group.submit((tmp_path / "never").touch)
        raise KeyError
    with pytest.raises(MappingError, match="given up"):
        given_up.result()
    unfetched = mapper.submit(int)
    mapper.submit(lambda: time.sleep(0.3) or (tmp_path / "dropped").touch())
    mapper.close()
    assert (tmp_path / "dropped").exists() and not (tmp_path / "never").exists()
    with pytest.raises(MappingError, match="before closing"):
        unfetched.result()


@pytest.mark.filterwarnings("ignore", category=EngineWarning)
def test_what_a_lost_worker_held_is_made_again(grid, tmp_path):
    grid.worker("mortal", "mortal", "--attribute=able")
    grid.worker("mortal", "unable")
    log = tmp_path / "log"

    @task(requires="able")
    def note(*inputs):
        with log.open("a") as file:
            print(len(inputs), file=file)
        if inputs and len(log.read_text().split()) == 2:
            os._exit(1)
        return 1 + sum(inputs)

    with Mapper("mortal") as mapper:
        with mapper.group() as group:
            last = group.submit(note, group.submit(note))
        wait_until(last.done, seconds=PATIENCE)
        assert last.result() == 2
    assert lines_of(log) == ["0", "1", "0", "1"]


def test_the_example():
    example = Path(__file__).parents[2] / "examples/mapped_group.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout.endswith("trace: 1.000000\n") and "1 2 3" in done.stdout
    assert not done.stderr
