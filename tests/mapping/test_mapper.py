"""On a pool with a slow worker and a fast one, which differ in how long they sleep."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy
import pytest

from gridnet.engine.errors import EngineWarning, WorkerLostError
from gridnet.mapping import Mapper, MappingError, task
from tests.engine.grid import PATIENCE, lines_of
from tests.grid import wait_until

nap = task(cost=1)(lambda: time.sleep(float(Path(os.environ["NAP"]).read_text())))
whoami = task(cost=100)(lambda *inputs: os.environ["ME"])


def wait_for(path):
    while not path.exists():
        time.sleep(0.01)


def on(worker, function):
    return task(requires=worker)(function)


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


@pytest.fixture
def go(mapper, tmp_path):
    """A file for tasks to wait for. Even after a failure, they let the mapper close."""
    yield tmp_path / "go"
    (tmp_path / "go").touch()


def test_calls_blocking_or_not(mapper, go):
    assert mapper.call(divmod, 7, 2) == (3, 1)
    waiting = mapper.submit(lambda: wait_for(go) or 2)
    with pytest.raises(TimeoutError):
        waiting.result(timeout=0.2)
    assert not waiting.done()
    nested = mapper.submit(lambda table, *, by: table["x"][0] * by, {"x": [waiting]}, by=waiting)
    go.touch()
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


def test_a_falsy_exception_is_raised(mapper):
    class Empty(Exception):
        def __len__(self):
            return 0

    def fail():
        raise Empty

    async def fail_on_the_loop():
        fail()

    with pytest.raises(Empty):
        mapper.call(fail)
    with pytest.raises(Empty):
        mapper._session.call(fail_on_the_loop())


def test_a_result_that_cannot_travel_names_its_producer(mapper):
    class Fragile:
        def __reduce__(self):
            return int, ("no number",)

    def generator():
        yield

    def fragile():
        return Fragile()

    for producer, fault in (generator, "pickled"), (fragile, "unpickled"):
        made = mapper.submit(on("slow", producer))
        for remote in mapper.submit(on("fast", id), made), made:
            with pytest.raises(MappingError, match=f"{producer.__name__} can't be {fault}"):
                remote.result(PATIENCE)


def test_an_array_arrives_as_it_was(mapper):
    made = mapper.submit(on("slow", lambda: numpy.rec.fromarrays([numpy.arange(100_000)], names="x")))
    array = mapper.call(on("fast", lambda array: array), made)
    assert array.x[-1] == 99_999 and array.flags.writeable


def test_mistakes_in_describing_a_group(mapper):
    with mapper.group() as group:
        zero, other = group.submit(int), group.submit(int)
    for compare in lambda: zero == 0, lambda: zero != 0, lambda: zero in [0, 1]:
        with pytest.raises(MappingError, match=r"\.result\(\)"):
            compare()
    assert zero != other and zero in [other, zero] and len({zero, other, zero}) == 2
    with pytest.raises(MappingError, match="block has ended"):
        group.submit(int)


def test_a_bare_decorator_gives_the_default_model():
    assert task(abs)(-1) == 1 and task(abs).cost == task()(abs).cost


@pytest.mark.filterwarnings("ignore", category=EngineWarning)
def test_waiting_for_a_worker_holds_up_nobody_else(mapper, grid):
    with mapper.group() as group:
        waiting = group.submit(on("late", int))
        with pytest.raises(TimeoutError):
            waiting.result(timeout=0.1)
        following = group.submit(str, waiting)
        assert mapper.call(abs, -1) == 1
        late = grid.worker("p", "late", "--attribute=late", NAP=str(grid.home / "fast"))
    assert following.result() == "0"
    late.terminate()
    late.wait()


@pytest.mark.filterwarnings("ignore", category=EngineWarning)
def test_ctrl_c_ends_the_wait_for_a_worker(mapper):
    watchers = mapper._session.cluster.watchers

    def interrupt():
        wait_until(lambda: watchers, seconds=PATIENCE)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            mapper.submit(on("absent", int))
    finally:
        signal.signal(signal.SIGINT, previous)
    wait_until(lambda: not watchers, seconds=PATIENCE)
    assert mapper.call(int) == 0


def test_dropped_results_are_forgotten_while_an_earlier_task_runs(mapper, go):
    with mapper.group() as group:
        group.submit(task(cost=0, requires="fast")(wait_for), go)
        for _ in range(3):
            group.submit(on("slow", int))
    known = mapper._session.cluster.scheduler.tasks, mapper._agent._recovery.requires, mapper._agent._due
    wait_until(lambda: all(len(each) == 1 for each in known), seconds=PATIENCE)
    go.touch()
    wait_until(lambda: not any(known), seconds=PATIENCE)


@pytest.mark.parametrize("mapper", [0], indirect=True)
def test_a_busy_worker_is_not_measured(mapper, go):
    failed = mapper.submit(on("fast", lambda: 1 / 0))
    mapper.submit(on("fast", wait_for), go)
    wait_until(mapper.submit(on("fast", str), failed).done, seconds=PATIENCE)
    with mapper.group() as group:
        assert group.submit(on("slow", int)).result(PATIENCE) == 0


def test_a_worker_that_fails_the_benchmark_is_left_out(mapper, naps):
    naps(fast="no number")
    with pytest.warns(EngineWarning, match="benchmark failed on fast-1"):
        assert mapper.call(whoami) == "slow"
    with pytest.raises(MappingError, match="benchmark failed on fast-1 with ValueError"):
        mapper.call(on("fast", int))


@pytest.mark.filterwarnings("ignore", category=EngineWarning)
def test_a_benchmark_that_kills_its_worker_is_given_up(home):
    with Mapper(workers=1, benchmark=task(cost=1)(lambda: os._exit(1))) as mapper:
        with pytest.raises(MappingError, match="lost that worker 3 times"), mapper.group() as group:
            group.submit(int).result(PATIENCE)


def test_only_the_task_that_kills_its_worker_fails(home):
    with Mapper(workers=1) as mapper:
        with mapper.group() as group:
            killer = group.submit(task(cost=100)(lambda: time.sleep(0.1) or os._exit(1)))
            dependant = group.submit(str, killer)
            healthy = [group.submit(abs, -number) for number in range(3)]
        for remote in killer, dependant:
            with pytest.raises(WorkerLostError):
                remote.result(PATIENCE)
        assert [remote.result(PATIENCE) for remote in healthy] == [0, 1, 2]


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
        with mapper.group() as group:
            later = group.submit(id, last)
            servers, problem = mapper._session.call(mapper._agent._describe([later], [later.task]))
        assert problem.tasks[0].stored[0].server == [each.member.name for each in servers].index("mortal-1")
        assert set(mapper._agent._survey._speeds) == set(servers)
    assert lines_of(log) == ["0", "1", "0", "1"]


def test_the_example():
    example = Path(__file__).parents[2] / "examples/mapped_group.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout.endswith("trace: 1.000000\n") and "1 2 3" in done.stdout
    assert not done.stderr
