from tests.background.fixtures import grid, only  # noqa: F401
