import sys
from pathlib import Path

import trio

from tests.pool.helpers import each, open_grid


async def test_three_copies_of_the_example_agree():
    command = [sys.executable, Path(__file__).parents[2] / "examples/pool_hello.py"]
    async with open_grid():
        runs = await each(lambda _: trio.run_process(command, capture_stdout=True), range(3))
    (said,) = {run.stdout.decode().partition(":")[2] for run in runs}
    assert said.endswith(f"the sum is {sum(range(1_000_000))}\n")
