from tests.background.fixtures import grid, only, tls  # noqa: F401
