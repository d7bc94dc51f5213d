"""Jobs on a standing pool: a fast and a slow worker at one site, and one at another."""

import math
import random
import subprocess
from pathlib import Path

import pytest

from gridnet.bag import BagError, Job, Policy, Run, Template, files
from gridnet.engine.errors import EngineWarning
from tests.engine.grid import PATIENCE, is_running, lines_of
from tests.grid import wait_until
from tests.support import GRIDNET

LARGE = random.Random(1).randbytes(2 * files.BLOCK + 5)


@pytest.fixture(scope="module", autouse=True)
def workers(module_grid):
    for name, site in {"fast": "east", "slow": "east", "far": "west"}.items():
        module_grid.worker(
            "p", name, f"--site={site}", f"--attribute={name}", f"--attribute=at={site}", ME=name
        )


@pytest.fixture
def run(grid, folder):
    def run(*templates, pool="p", replicas=3, restarts=2, max_load=math.inf, **options):
        with Run(Job(*templates), pool, policy=Policy(replicas, restarts, max_load), **options) as running:
            outcomes = sorted(running, key=lambda outcome: outcome.task.number)
            run.printed = [b"".join(map(Path.read_bytes, each.printed("stdout"))) for each in outcomes]
        run.statistics = running.statistics
        run.workers = [outcome.worker for outcome in outcomes]
        return [outcome.error and str(outcome.error) for outcome in outcomes]

    return run


def test_three_steps_and_a_scratch_folder_each(run, folder):
    steps = {"init": "echo {} > in.{}", "final": "cat results/{} >> all; rm in.{}"}
    template = Template(
        "ls; tr a-z A-Z < in > out", [*"abcdef"], put={"in": "in.{}"}, get={"out": "results/{}"}, **steps
    )
    assert not any(run(template))
    assert run.printed == [b"in\n"] * 6
    assert sorted(lines_of(folder / "all")) == [*"ABCDEF"]
    assert sorted(path.name for path in folder.iterdir()) == ["all", "results"]


def test_large_files_and_folders_both_ways(run, folder):
    (folder / "tree/empty").mkdir(parents=True)
    (folder / "tree/circle").symlink_to(".")
    (folder / "../large").write_bytes(LARGE)
    assert run(Template("cp -r tree copy; cp ../large copy; cat ../large", put="tree", get="copy")) == [None]
    intact = run.printed == [LARGE] == [(folder / "copy/large").read_bytes()]
    assert intact
    assert sorted(path.name for path in (folder / "copy").iterdir()) == ["empty", "large"]


def test_an_untouched_copy_does_not_undo_an_edit_of_the_original(run, folder):
    for name in "by-name", "by-path":
        (folder / name).write_text("old")
    inputs = ["by-name", str(folder / "by-path")]
    assert not any(run(Template("printf edited > {}", inputs, put="{}", get="{}")))
    assert [path.read_text() for path in folder.iterdir()] == ["edited", "edited"]


def test_a_failed_task_commits_nothing_and_stops_no_other(run, folder):
    (folder / "taken").mkdir()
    (folder / "shared").write_text("x")
    errors = run(
        Template("touch a; exit 5", get="a"),
        Template("touch b", get=["b", "c"]),
        Template("touch d taken", get=["d", "taken"]),
        Template("true", put="missing"),
        Template("touch e", init="false", get="e"),
        Template("kill -9 $$"),
        Template("kill -9 $PPID"),
        Template("chmod +w shared; echo y >> shared", mirror="shared"),
        Template("touch f", get="f"),
    )
    reasons = (
        "status 5",
        "no c to get",
        "a folder has",
        "no missing",
        "init step",
        "signal 9",
        "killed",
        "mirrored",
    )
    assert all(reason in error for reason, error in zip(reasons, errors, strict=False)), errors
    assert sorted(path.name for path in folder.iterdir()) == ["f", "shared", "taken"]
    assert (folder / "shared").read_text() == "x"


def test_a_failed_final_step_is_all_that_is_redone(run, folder):
    template = Template(f"echo once >> {folder}/ran", final="test -e go")
    assert run(template) == ["exit status 1 in its final step"]
    (folder / "go").touch()
    assert run(template) == [None]
    assert lines_of(folder / "ran") == ["once"]


def test_results_of_an_edited_script_are_kept_only_on_request(run, folder):
    template = Template("sh script {}", ["a", "b"])
    (folder / "script").write_text("echo old; test $1 = a")
    assert run(template) == [None, "exit status 1"]
    (folder / "script").write_text("echo new")
    with pytest.raises(BagError, match="script has changed since task 1"):
        run(template)
    assert run(template, resume=True) == [None, None]
    assert run.printed == [b"old\n", b"new\n"]


def test_an_edited_input_with_an_absolute_path_is_noticed(run, folder):
    (folder / "a").write_text("old")
    template = Template("cat {}", [str(folder / "a"), str(folder / "missing")])
    assert run(template) == [None, "exit status 1"]
    (folder / "a").write_text("newer")
    with pytest.raises(BagError, match="/a has changed since task 1"):
        run(template)


def test_attributes_choose_workers(run):
    run(Template("true", [1, 2, 3], requires="slow"), Template("true", [1, 2, 3], requires={"at": "west"}))
    assert run.workers == ["slow-1"] * 3 + ["far-1"] * 3


def test_a_mirrored_folder_leaves_home_once_for_each_site(run, folder, monkeypatch):
    async def read_block(path, offset):
        offsets.append(offset)
        return await real(path, offset)

    offsets, real = [], files.read_block
    monkeypatch.setattr(files, "read_block", read_block)
    (folder / "data").mkdir()
    (folder / "data/large").write_bytes(LARGE)
    command = f"cmp data/large {folder}/data/large"
    assert not any(
        run(*(Template(command, [1, 2], mirror="data", requires=name) for name in ("fast", "slow", "far")))
    )
    assert offsets.count(0) == 2


def test_the_first_copy_to_finish_counts_and_the_others_are_killed(run, folder):
    pids = folder / "pids"
    stall = f"echo $$ >> {pids}; exec sleep 600"
    command = f"echo $ME | tee out; [ $ME = fast ] || {{ {stall}; }}"
    command += f"; until [ $(wc -l < {pids}) = 2 ]; do sleep 0.05; done"
    pids.touch()
    await_deaths = (
        f"for pid in $(cat {pids}); do while kill -0 $pid; do sleep 0.05; done; done"  # while the run lasts
    )
    assert run(Template(command, get="out", repeatable=True, final=await_deaths)) == [None]
    assert (run.printed, lines_of(folder / "out")) == ([b"fast\n"], ["fast"])
    assert run.statistics.replicas == 2 and run.statistics.wasted_seconds > 0


@pytest.mark.parametrize(("repeatable", "replicas", "most"), [(False, 3, 1), (True, 2, 2)])
def test_copies_keep_to_their_limit(run, folder, repeatable, replicas, most):
    command = (
        f"echo >> {folder}/ran; until [ $(wc -l < {folder}/ran) -ge {most} ]; do sleep 0.05; done; sleep 1"
    )
    assert run(Template(command, repeatable=repeatable), replicas=replicas) == [None]
    assert len(lines_of(folder / "ran")) == most == run.statistics.replicas + 1


@pytest.mark.filterwarnings("ignore", category=EngineWarning)
def test_a_task_outlives_its_worker(run, grid, folder):
    grid.worker("mortal", "mortal")
    worker = "$(ps -o ppid= $(ps -o ppid= $PPID))"
    command = f"echo $$ >> {folder}/pids"
    command += f"; [ $(wc -l < {folder}/pids) = 3 ] || {{ kill -9 {worker}; exec sleep 600; }}"
    assert run(Template(command), pool="mortal", restarts=0) == ["its worker mortal-1 was lost"]
    assert run(Template(command), pool="mortal") == [None]
    assert run.statistics.restarts == 1
    wait_until(lambda: not any(map(is_running, lines_of(folder / "pids"))))


def test_a_busy_host_is_passed_over_unless_no_other_will_do(run, grid, tmp_path):
    fake = "import os; os.getloadavg = lambda: [float(os.environ['LOAD'])]"
    fake += "; os.cpu_count = lambda: len(os.sched_getaffinity(0))"
    (tmp_path / "sitecustomize.py").write_text(fake)
    for name, load in {"busy": "5000", "calm": "0"}.items():
        grid.worker(
            "loads", name, f"--site={name}", f"--attribute={name}", PYTHONPATH=str(tmp_path), LOAD=load
        )
    both = Template("true", requires="busy"), Template("true", requires="calm")
    run(*both, Template("sleep 0.05", [*range(6)], init="sleep 0.02"), pool="loads", max_load=0.9)
    assert run.workers == ["busy-1"] + ["calm-1"] * 7


def test_a_task_waits_for_a_worker_that_suits_it_and_says_so(grid, folder):
    command = [*GRIDNET, "map", "--pool=p", "--requires=gpu=big", "echo $ME", ":::", "x"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        assert "`gridnet worker --pool p --attribute gpu=big`" in process.stderr.readline()
        late = grid.worker("p", "late", "--attribute=gpu=big", ME="late")
        assert process.communicate(timeout=PATIENCE)[0] == "late x\n"
        late.terminate()
    finally:
        process.kill()
