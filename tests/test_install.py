"""gridnet as a user gets it: installed into a fresh environment, and run far from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.timeout(900)


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)  # by way of the source archive
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder):
    return ROOT.as_uri().replace("file://", "git+file://localhost")  # older pips insist on a host


@pytest.mark.parametrize("source", [wheel, git_url])
def test_installs_and_runs(source, tmp_path):
    url, programs = source(tmp_path), tmp_path / "venv" / "bin"
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run(programs / "pip", "install", "--no-compile", f"gridnet-sockets[demo] @ {url}", cwd=tmp_path)

    where = run(programs / "python", "-c", "import gridnet; print(gridnet.__file__)", cwd=tmp_path)
    assert Path(where).is_relative_to(tmp_path)
    count = json.loads(run(programs / "gridnet", "nqueens", "12", "--json", cwd=tmp_path))
    assert (count["solutions"], count["unique"]) == (14_200, 1_787)
    report = json.loads(run(programs / "gridnet", "demo", "--queens=12", "--json", cwd=tmp_path))
    assert {each["method"] for each in report["connections"]} == {"direct", "reverse", "splice", "relay"}
    assert report["queens"]["solutions"] == 14_200
