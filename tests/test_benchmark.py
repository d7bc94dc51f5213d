"""The benchmark runs, and its checks can fail. Speeds are its own business."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import trio.testing

from tools.benchmarks.streams import report
from tools.benchmarks.streams.ends import workloads


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), workloads.CorruptionError),
        (lambda data: data[500:] + data[:500], workloads.CorruptionError),
        (lambda data: data[:-1], EOFError),
    ],
    ids=["altered", "reordered", "truncated"],
)
async def test_wrong_bytes_are_noticed(spoil, error):
    driver, server = trio.testing.memory_stream_pair()
    await driver.send_all((1024).to_bytes(8))
    await driver.send_all(spoil(workloads._writes(1024)[0]))
    await driver.send_eof()
    sizes = iter([8])
    receive = server.receive_stream.receive_some
    server.receive_stream.receive_some = lambda _: receive(next(sizes, None))
    with pytest.raises(error):
        await workloads.answer(server)


def test_targets_are_judged_on_medians_and_a_failure_is_a_miss():
    samples = {
        "1m": {"trio": [1, 600, 700], "ssl": [200, 200, 900], "ssh": [150], "libp2p": []},
        "round-trip": {"trio": [30], "plain": [20], "ssh": [100]},
    }
    assert [(verdict.figure, verdict.met) for verdict in report.verdicts(samples)] == [
        ("3x", True),
        ("4x", False),
        ("failed", False),
        ("1.5x", False),
        ("0.3x", True),
    ]


def test_a_short_run_gives_figures_and_a_chart(tmp_path):
    routes = ["trio", "trio-2", "forward-1", "ssl", "ssh-1"]
    command = [
        sys.executable,
        "-m",
        "tools.benchmarks.streams",
        "1m",
        "round-trip",
        "--only",
        ",".join(routes),
    ]
    command += [
        "--rounds=1",
        "--seconds=0.01",
        "--json",
        tmp_path / "all.json",
        "--chart",
        tmp_path / "all.svg",
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == ("**missed**" in done.stdout), done.stderr
    for row in json.loads((tmp_path / "all.json").read_text())["samples"].values():
        assert {route for route, figures in row.items() if figures} == set(routes), done.stderr
    assert "ssh -J, one jump" in ElementTree.fromstring((tmp_path / "all.svg").read_text()).itertext()
