import pytest

from tests.steal.grid import open_test_grid


@pytest.fixture
async def grid():
    async with open_test_grid(workers=3) as grid:
        yield grid
