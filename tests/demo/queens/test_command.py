import json
import os
import signal
import subprocess
import sys

import pytest

from gridnet.demo.queens import count_queens
from tests.demo.queens.published import SOLUTIONS, UNIQUE
from tests.steal.grid import open_test_grid, wait_for

NQUEENS = [sys.executable, "-m", "gridnet", "nqueens"]


def nqueens(*arguments):
    return subprocess.run([*NQUEENS, *map(str, arguments)], capture_output=True, text=True, timeout=150)


def test_it_works_alone():
    result = nqueens(15)
    assert result.stdout.startswith("N=15: 2,279,184 solutions, 285,053 unique")
    assert (result.returncode, result.stderr) == (0, "")


def test_json_lists_the_workers():
    report = json.loads(nqueens(17, "--workers", 2, "--json").stdout)
    assert (report["solutions"], report["unique"]) == (SOLUTIONS[17], UNIQUE[17])
    assert report["seconds"] > 0
    assert len({worker["name"] for worker in report["workers"] if worker["jobs"]}) == 2


async def test_small_boards_and_progress():
    async with open_test_grid(workers=2) as grid:
        for n in (1, 2, 3, 4, 8, 12, 14):
            fractions = []
            count = await count_queens(grid.pool, n, on_progress=fractions.append)
            assert (count.solutions, count.unique) == (SOLUTIONS[n], UNIQUE[n])
            assert fractions == sorted(fractions) and fractions[-1] == 1


def test_an_interrupted_count_resumes(home):
    file = home / "checkpoints/nqueens-18.json"
    command = [*NQUEENS, "18", "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_for(file.exists)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        errors = process.stderr.read()
    assert process.returncode == 130
    assert errors.startswith("Interrupted at") and "Traceback" not in errors

    report = json.loads(nqueens(18, "--json").stdout)
    assert (report["solutions"], report["unique"]) == (SOLUTIONS[18], UNIQUE[18])
    assert 0 < report["resumed_at"] < 1
    assert not file.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([0], "from 1 to 27"), ([28], "from 1 to 27"), ([8, "--workers", 0], "at least one")],
)
def test_bad_arguments(arguments, message):
    result = nqueens(*arguments)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr


def test_someone_elses_file_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    assert "not an N-Queens checkpoint" in nqueens(8, "--checkpoint", tmp_path / "thesis.tex").stderr
    assert (tmp_path / "thesis.tex").read_text() == "precious"


def test_without_numba_it_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "numba.py").write_text("raise ModuleNotFoundError(name='numba')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    errors = nqueens(8).stderr
    assert 'needs numba: run `pip install ".[demo]"`' in errors and "Traceback" not in errors
