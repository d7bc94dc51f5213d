import asyncio
import os
import pickle
from functools import partial

import pytest

from gridnet.engine.errors import ProcessDiedError
from gridnet.engine.sandbox import open_sandbox
from tests.engine.grid import is_running, lines_of


def test_cancelling_kills_even_a_detached_process(tmp_path):
    pids = tmp_path / "pids"
    script = "trap '' TERM; (setsid sleep 600 & echo $! >> pids); echo $$ >> pids; sleep 600"

    async def main():
        (scratch := tmp_path / "scratch").mkdir()
        async with open_sandbox(scratch) as sandbox:
            run = partial(sandbox.run_shell, script, {}, tmp_path, tmp_path / "out", tmp_path / "err")
            running = asyncio.ensure_future(run())
            while len(lines_of(pids)) < 2:
                await asyncio.sleep(0.01)
            assert all(map(is_running, lines_of(pids)))
            running.cancel()
            await asyncio.wait([running])
            assert not any(map(is_running, lines_of(pids)))
        assert not scratch.exists()

    asyncio.run(main())


def test_all_that_a_script_prints_is_kept_and_its_background_is_not_awaited(tmp_path):
    script = "setsid sleep 600 & echo a >&2; echo b > /dev/stderr; head -c 3000000 /dev/zero; exit 3"

    async def main():
        async with open_sandbox(tmp_path / "scratch") as sandbox:
            return await sandbox.run_shell(script, {}, tmp_path, tmp_path / "out", tmp_path / "err")

    assert asyncio.run(main()) == 3
    assert lines_of(tmp_path / "err") == ["a", "b"] and (tmp_path / "out").stat().st_size == 3_000_000


def test_a_crash_costs_one_call(tmp_path):
    async def main():
        async with open_sandbox(tmp_path / "scratch") as sandbox:
            with pytest.raises(ProcessDiedError):
                await sandbox.call(pickle.dumps(partial(os._exit, 1)))
            assert pickle.loads(await sandbox.call(pickle.dumps(partial(pow, 2, 5)))) == 32

    asyncio.run(main())
