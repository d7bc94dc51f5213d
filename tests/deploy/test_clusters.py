"""Real Slurm, behind firewalls, from behind a NAT."""

import json
import os
import signal

import pytest

from tests.deploy.slurm import CORES, allocations
from tests.deploy.world import BARE_PYTHON, wait_for_line
from tests.grid import wait_until

pytestmark = pytest.mark.timeout(600)

LIST_WORKERS = """
import gridnet, json, trio

async def main():
    async with gridnet.open_factory() as factory, factory.join("main") as pool:
        print(json.dumps([[factory.site, each.site, dict(each.attributes)] for each in pool.workers]))

trio.run(main)
"""


def test_two_commands_run_n_queens_on_two_closed_clusters(world):
    world.add("das", nodes=2, workers=1, attributes=["gpu", "mem=64"])
    bare = world.add("bare", nodes=1, python=BARE_PYTHON, workers=1, extras=["demo"])
    without = world.clusters["bare"].frontend.run([BARE_PYTHON, "-Ic", "import gridnet"], check=False)
    assert "No module named" in without.stderr

    world.gridnet("up --wait")
    count = json.loads(world.gridnet("nqueens 17 --pool main --json").stdout)

    assert count["solutions"] == 95_815_104
    assert {each["site"] for each in count["workers"] if each["jobs"]} == {"das", "bare"}
    seen = json.loads(world.gridnet("run das -- python -c", LIST_WORKERS).stdout)
    assert sorted(seen) == [["das", "bare", {}], ["das", "das", {"gpu": "", "mem": "64"}]]
    assert [server.logins() for server in world.servers.values()] == [1, 1]

    key = (world.grid_home / "key").read_text().strip().partition(":")[2]
    holders = [
        file for file in bare.rglob("grids/**/*") if file.is_file() and key.encode() in file.read_bytes()
    ]
    assert [(file.name, file.stat().st_mode & 0o777) for file in holders] == [("key", 0o600)]
    assert key not in str(world.processes())

    world.gridnet("down")
    assert [allocations(cluster.frontend) for cluster in world.clusters.values()] == [[], []]
    wait_until(lambda: not world.processes(), world.processes())
    assert not holders[0].exists()


@pytest.fixture(scope="module")
def slurm(shared_world):
    shared_world.add("das", nodes=2)
    return shared_world


def test_a_job_spreads_over_nodes_and_its_files_are_staged(slurm):
    (slurm.desk / "in put").write_text("data")
    script = 'echo $GRIDNET_RANK $(hostname); cp "in put" "out $GRIDNET_RANK"'
    done = slurm.gridnet(f"run das -n {CORES + 1} --in 'in put' --out 'out *' --to results -- sh -c", script)
    ranks, hosts = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    assert (sorted(ranks), set(hosts)) == (["0", "1", "2"], {"das-1", "das-2"})
    assert [file.read_text() for file in (slurm.desk / "results").iterdir()] == ["data"] * 3
    assert "as slurm job" in done.stderr


def test_slurm_gets_the_settings_and_the_job_gives_its_status(slurm):
    script = "scontrol show job $SLURM_JOB_ID; exit 7"
    done = slurm.gridnet("run das --time 90m --cores 2 -- sh -c", script, check=False)
    assert done.returncode == 7
    assert "TimeLimit=01:30:00" in done.stdout and "CPUs/Task=2" in done.stdout


def test_slurms_refusal_is_shown(slurm):
    assert "invalid partition" in slurm.refusal("run das --queue nope -- true").lower()


def test_ctrl_c_takes_a_job_out_of_the_queue(slurm):
    with slurm.start("run das --queue closed -- true") as run:
        wait_for_line(run.stderr, "queued as slurm job")
        assert allocations(slurm.clusters["das"].frontend)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(120) == 130
    assert not allocations(slurm.clusters["das"].frontend)


def test_a_job_that_slurm_ends_is_not_waited_for(slurm):
    with slurm.start("run das --queue closed -- true") as run:
        native_id = wait_for_line(run.stderr, "queued as slurm job").split()[-1]
        slurm.gridnet("run das --scheduler local -- scancel", native_id)
        assert "cancelled: by slurm" in run.stderr.read()
        assert run.wait(120)
