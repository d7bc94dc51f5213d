"""Output on terminals that are narrow, or that lack characters."""

import json
import re
import subprocess

import pytest

from gridnet.address import Method
from gridnet.doctor.reports import Cell, Delegate, GridReport
from gridnet.doctor.terminal import show_grid
from gridnet.wire.members import Nat
from tests.grid import NodeProcess
from tests.support import GRIDNET


@pytest.mark.parametrize("size", [2, 8, 12])
def test_the_matrix_breaks_no_word(monkeypatch, capsys, size):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")
    names = [f"node{number}-0123456789" for number in range(size)]
    delegates = [Delegate(name, "site", Nat.NONE, False) for name in names]
    matrix = [Cell(a, b, True, Method.REVERSE, round_trip=0.012) for a in names for b in names if a != b]
    show_grid(GridReport(delegates=delegates, matrix=matrix, here=None))
    text = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    assert text.count("reverse") == text.count("12 ms") == len(matrix)
    assert all(text.count(name) >= 2 for name in names) and max(map(len, text.splitlines())) <= 80


def test_a_site_name_that_the_encoding_lacks(lab, hub):
    NodeProcess(hub, hub, site="東京")
    env = {"PYTHONIOENCODING": "latin-1"}
    assert r"\u6771\u4eac" in hub.run("gridnet status", env=env).stdout
    assert json.loads(hub.run("gridnet status --json", env=env).stdout)["nodes"][0]["site"] == "東京"


def test_map_passes_other_bytes_unchanged(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    command = [*GRIDNET, "map", "-j1", "echo {}", ":::", b"caf\xe9", "東京"]
    assert subprocess.check_output(command, cwd=tmp_path) == b"caf\xe9\n" + "東京\n".encode()
