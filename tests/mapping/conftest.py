from tests.engine.grid import grid, module_grid  # noqa: F401
