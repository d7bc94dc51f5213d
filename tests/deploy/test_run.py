"""Jobs with no batch system: over ssh, and on this machine."""

import os
import signal

import pytest

from tests.deploy.world import wait_for_line
from tests.grid import wait_until

pytestmark = pytest.mark.timeout(600)

AWKWARD = ["two words", "$HOME", "it's", '"; touch x', "a\nb", "!", "\\", "-n", "é", ""]


@pytest.fixture(scope="module")
def world(shared_world):
    shared_world.add("box")
    return shared_world


def sleepers(world):
    return [command for command in world.processes().values() if command.startswith("sleep 600")]


@pytest.mark.parametrize("site", ["box", "local"])
def test_arguments_and_variables_stay_text_and_nothing_is_left(world, site):
    script = 'printf "%s\\0" "$V" "$@"; hostname >&2'
    done = world.gridnet(f"run {site} --env 'V=$x y' -- sh -c", script, "sh", *AWKWARD)
    assert done.stdout.split("\0")[:-1] == ["$x y", *AWKWARD]
    assert done.stderr.splitlines()[-1] == {"box": "box", "local": "laptop"}[site]
    assert not [job for job in world.jobs(site).values() if job["command"][2:3] == [script]]


def test_variables_reach_only_the_command(world):
    done = world.gridnet("run local --env files=data --env PATH=/none -- /bin/sh -c 'echo $files $PATH'")
    assert done.stdout == "data /none\n"
    assert not (world.desk / "data.status").exists()


def test_a_failed_job_gives_its_status_and_overwrites_no_result(world):
    (world.desk / "result").write_text("good")
    script = "echo half >result; echo oops >&2; exit $((3 * GRIDNET_RANK))"
    done = world.gridnet("run box -n 2 --out result -- sh -c", script, check=False)
    assert done.returncode == 3
    assert "oops" in done.stderr and "process 1 ended with status 3" in done.stderr
    assert (world.desk / "result").read_text() == "good"
    assert (world.folder / done.stderr.split("box:")[-1].strip() / "result").read_text() == "half\n"


def test_this_machine_can_be_a_site_under_any_name(world):
    world.set("here", host="local")
    (world.desk / "note").write_text("staged")
    assert world.gridnet("run here --in note -- cat note").stdout == "staged"


def test_files_that_were_not_fetched_are_kept(world):
    done = world.gridnet("run box --out 'a/*' -- sh -c 'mkdir a; echo 1 >a/one; echo 2 >two'")
    assert (world.desk / "a/one").read_text() == "1\n"
    assert (world.folder / done.stderr.split("box:")[-1].strip() / "two").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run box -- no-such-program", "no program 'no-such-program' on box"),
        ("run box head -n 3 file", "then --"),
        ("run box --out absent -- true", "made no absent"),
        ("run box --in absent -- true", "can't read absent"),
        ("run box --out ../x -- true", "outside the job's folder"),
        ("run box --dir absent -- true", "no folder"),
        ("run box --env V -- true", "NAME=VALUE"),
        ("run box --time soon -- true", '"90m"'),
        ("run box -n 5000 -- true", "at most 1024"),
        ("job follow box-nope", "there is no job"),
    ],
)
def test_mistakes_are_named(world, command, cause):
    assert cause in world.refusal(command)


def test_ctrl_c_ends_every_process_of_the_job(world):
    with world.start("run box -- sh -c '(setsid sleep 600 &); env -i sleep 600 & echo ready; wait'") as run:
        wait_for_line(run.stdout, "ready")
        wait_until(lambda: len(sleepers(world)) == 2)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(120) == 130
    assert not sleepers(world)


def test_a_detached_job_is_followed_cancelled_and_removed(world):
    quick = world.gridnet("run box --detach --out made -- sh -c 'echo said; touch made'").stdout.strip()
    slow = world.gridnet("run box --detach -- sleep 600").stdout.strip()
    assert world.gridnet("job follow --to fetched", quick).stdout == "said\n"
    assert (world.desk / "fetched/made").exists()
    assert world.jobs("box")[slow]["state"] == "running"
    assert world.gridnet("job cancel", slow, quick).stdout == f"{slow}: cancelled\n{quick}: done\n"
    assert not sleepers(world)
    world.gridnet("job remove", quick)
    assert world.jobs("box").keys() & {quick, slow} == {slow}
