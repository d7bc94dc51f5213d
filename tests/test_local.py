import os
from pathlib import Path

import gridnet.local


async def test_a_private_pool_needs_no_set_up_and_leaves_only_a_key(home):
    async with gridnet.local.open_pool(workers=2, attributes={"gpu": ""}) as pool:
        pids = {await pool.call(worker, os.getpid) for worker in pool.workers if worker.has({"gpu": ""})}
        assert [path.name for path in Path(os.environ["GRIDNET_HOME"]).rglob("*")] == ["key"]
    assert len(pids - {os.getpid()}) == 2
    assert not any(Path(f"/proc/{pid}").exists() for pid in pids)


async def test_a_named_pool_gets_no_workers_unless_asked():
    async with gridnet.local.open_grid() as routers, gridnet.local.open_pool("p", routers=routers) as pool:
        assert pool.members == (pool.me,)
        async with gridnet.local.open_pool("p", routers=routers, workers=1) as second:
            assert len(second.workers) == 1
        await pool.wait_until(lambda: pool.members == (pool.me,))
