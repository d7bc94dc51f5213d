import subprocess

import pytest

from tests.engine.grid import PATIENCE, grid, module_grid  # noqa: F401
from tests.support import GRIDNET


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder."""
    (path := tmp_path / "job").mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def gridnet_map(folder):
    def run(*arguments, status=0, input=b""):
        done = subprocess.run(
            [*GRIDNET, "map", *arguments], input=input, capture_output=True, timeout=PATIENCE
        )
        done.stderr = done.stderr.decode(errors="replace")
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
