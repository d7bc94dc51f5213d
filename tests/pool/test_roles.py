import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import trio
import trio.testing

import gridnet.local
from gridnet.pool import MemberGoneError, RoleLoadError, shipping
from gridnet.pool import pool as pool_module
from gridnet_router import open_router
from tests.pool.helpers import PATIENCE, eventually, open_grid, process


async def report(pool, role, word):
    pool.post(role.owner, len(word), "started")
    try:
        await trio.sleep_forever()
    finally:
        pool.post(pool.members[0], pool.me.name, "ended")


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("size", [1, 1_000_000])
async def test_a_role_reaches_present_and_later_workers_that_suit_it_and_ends_with_its_block(size):
    async with open_grid() as grid:
        owner = await grid.member()
        early = await grid.worker(attributes={"gpu": "a100"})
        await grid.worker()
        for run in range(2):
            async with owner.run_role(report, bytes(size), requires={"gpu": ""}):
                if not run:
                    late = await grid.worker(attributes={"gpu": ""})
                assert {await owner.receive("started") for _ in "12"} == {(early.me, size), (late.me, size)}
            assert {(await owner.receive("ended"))[0] for _ in "12"} == {early.me, late.me}


async def test_a_role_ends_when_its_owner_dies():
    script = """if True:
        import trio, gridnet
        from tests.pool.test_roles import report
        async def main():
            async with gridnet.open_factory() as factory, factory.join("pool") as pool:
                async with pool.run_role(report, "word"):
                    await pool.receive("started")
                    await pool.call(pool.members[0], int)
                    import os; os._exit(0)
        trio.run(main)
    """
    async with open_grid() as grid:
        witness = await grid.member()
        await grid.worker("worker")
        with process("-c", script, cwd=Path(__file__).parents[2]):
            assert (await witness.receive("ended"))[1] == "worker"


async def test_a_roles_exception_is_raised_at_its_owner():
    async def fail(pool, role):
        raise KeyError("oops")

    async with open_grid() as grid:
        owner, _ = await grid.member(), await grid.worker()
        with pytest.raises(KeyError) as caught:
            async with owner.run_role(fail):
                await trio.sleep_forever()
        assert "in fail" in str(caught.value.__cause__)


async def test_a_differing_python_is_named(monkeypatch):
    async def idle(pool, role):
        pass

    async with open_grid() as grid:
        owner, ours = await grid.member(), shipping.PYTHON
        with pytest.raises(RoleLoadError, match=f"old cannot load.*Python {ours} cannot run on Python 2.7"):
            async with owner.run_role(idle):
                monkeypatch.setattr(shipping, "PYTHON", "2.7")
                await grid.worker("old")
                await trio.sleep_forever()


async def test_mail_for_a_finished_role_is_thrown_away(monkeypatch):
    monkeypatch.setattr(pool_module, "STRAY_MAIL", 0.05)
    async with open_grid() as grid:
        owner = await grid.member()
        async with owner.run_role(report, "") as role:
            owner.post(owner.me, 1, role.tag("late"))
            await trio.sleep(0.3)
            assert owner._mailbox.tags
        await eventually(lambda: not owner._mailbox.tags)


SCRIPT = """
import trio, gridnet.local
import helper
from package.inner import Thing

async def main():
    async with gridnet.local.open_pool("pool") as pool:
        await pool.wait_until(lambda: pool.workers)
        thing = await pool.call(pool.workers[0], lambda: Thing(helper.answer()))
        print(thing.value, isinstance(thing, Thing))

trio.run(main)
"""


async def test_modules_beside_the_script_reach_a_worker_which_keeps_no_stale_copy(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/inner.py").write_text("class Thing:\n def __init__(self, value): self.value = value")
    (tmp_path / "helper.py").write_text("import other\ndef answer(): return other.VALUE")
    (tmp_path / "script.py").write_text(SCRIPT)
    async with open_grid() as grid:
        await grid.worker()
        for value in 42, 1234:
            (tmp_path / "other.py").write_text(f"import helper\nVALUE = {value}")
            done = await trio.run_process([sys.executable, tmp_path / "script.py"], capture_stdout=True)
            assert done.stdout.decode() == f"{value} True\n"


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGTERM", "SIGINT", "terminate"])
async def test_the_worker_command_restarts_its_workers_and_leaves_none_behind(ending):
    async def hog(*_):
        await trio.to_thread.run_sync(sum, range(10**12))  # never lets go of the interpreter lock

    command = "-m gridnet worker --pool Pool --workers 2 --attribute gpu --attribute mem=64 --site far"
    async with open_grid() as grid:
        owner = await grid.member()
        with process(*command.split(), stderr=subprocess.PIPE) as supervisor:
            _, first, _ = await owner.wait_for(3)
            assert (first.attributes, first.site) == ({"gpu": "", "mem": "64"}, "far")
            if ending == "SIGTERM":
                os.kill(await owner.call(first, os.getpid), signal.SIGKILL)
                await owner.wait_until(lambda: first not in owner and len(owner.workers) == 2)
            pids = [await owner.call(worker, os.getpid) for worker in owner.workers]
            if ending == "terminate":
                await owner.terminate()
            elif ending == "SIGKILL":
                async with owner.run_role(hog):
                    await trio.sleep(0.3)
                    supervisor.kill()
            else:
                supervisor.send_signal(signal.Signals[ending])
            await eventually(lambda: supervisor.poll() is not None and not any(map(is_running, pids)))
            assert b"Traceback" not in supervisor.stderr.read()
            assert supervisor.returncode == {"SIGKILL": -9, "SIGINT": 130}.get(ending, 0)


async def test_a_worker_whose_job_exits_with_status_0_is_restarted():
    async with gridnet.local.open_pool(workers=1) as pool:
        [first] = pool.workers
        with pytest.raises(MemberGoneError):
            await pool.call(first, os._exit, 0)
        with trio.fail_after(PATIENCE):
            await pool.wait_until(lambda: pool.workers and first not in pool)


async def test_a_worker_waits_for_a_named_router_and_a_nameserver(monkeypatch):
    async with open_router("early", listen="127.0.0.1:0") as router:
        monkeypatch.setenv("GRIDNET_ROUTERS", address := router.address)
    command = "-m gridnet worker --pool pool --workers 1"
    with process(*command.split(), stderr=subprocess.PIPE) as supervisor:
        assert b"still trying" in await trio.to_thread.run_sync(supervisor.stderr.readline)
        async with open_grid(listen=address) as grid:
            owner = await grid.member()
            await owner.wait_until(lambda: owner.workers)


async def test_a_run_without_workers_says_how_to_start_one(monkeypatch, capsys):
    monkeypatch.setattr("gridnet.pool.pool.UNSTAFFED", 0)
    async with open_grid() as grid:
        owner = await grid.member()
        async with owner.run_role(print, requires={"gpu": "", "mem": "64"}) as role:
            grid.nursery.start_soon(owner.ask_for_workers, role)
            await trio.sleep(0.1)
            await trio.testing.wait_all_tasks_blocked()
    assert "`gridnet worker --pool pool --attribute gpu --attribute mem=64`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--pool", "two words"], "not a usable name"),
        (["--pool", "p", "--name", "a/b"], "not a usable name"),
        (["--pool", "p", "--attribute", "=1"], "has no key"),
    ],
)
async def test_the_worker_command_explains_bad_input(arguments, message):
    command = [sys.executable, "-m", "gridnet", "worker", *arguments]
    done = await trio.run_process(command, capture_stderr=True, check=False)
    assert done.returncode and done.stderr.decode().count(message) == 1
    assert b"Traceback" not in done.stderr
