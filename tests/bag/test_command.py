"""`gridnet map` with no grid."""

import gzip
import json
import os
import signal
import subprocess
from collections import Counter

import pytest

from tests.engine.grid import PATIENCE, is_running, lines_of
from tests.grid import wait_until
from tests.support import GRIDNET

ODD = ["a b", "it's", '"q"', "$HOME", "`id`;*", "-n", "", "two\nlines", "caf\udce9", "{}", "[red]"]


def test_odd_inputs_come_back_as_they_were_and_in_order(gridnet_map, home):
    done = gridnet_map("printf '<%s>' {}", ":::", *ODD)
    assert done.stdout == os.fsencode("".join(f"<{text}>" for text in ODD))
    assert done.stderr.startswith("gridnet: 11 of 11 tasks done") and done.stderr.count("\n") == 1
    assert not any((home / "journals").iterdir())


def test_named_files_are_sent_and_new_ones_come_home(gridnet_map, folder):
    (folder / "in put").write_text("hello")
    (folder / "pack").write_text('#!/bin/sh\ngzip "$1"')
    (folder / "pack").chmod(0o755)
    done = gridnet_map("./pack", input=b"in put\r\n")
    [made] = [path for path in folder.glob("gridnet-results/**/*") if path.is_file()]
    assert gzip.decompress(made.read_bytes()) == b"hello"
    assert str(made.parents[1]) in done.stderr
    assert (folder / "in put").exists()


def test_failures_are_shown_and_only_they_are_retried(gridnet_map, folder):
    command = (
        f"echo {{}} >> {folder}/ran; echo out {{}}; test -e {folder}/{{}}.ok || {{ echo oops >&2; exit 7; }}"
    )
    (folder / "a.ok").touch()
    failed = gridnet_map(command, ":::", "a", "b", status=3)
    assert "task 2 (b) failed: exit status 7\noops\n" in failed.stderr
    (folder / "b.ok").touch()
    assert gridnet_map(command, ":::", "a", "b").stdout == b"out a\nout b\n"
    assert sorted(lines_of(folder / "ran")) == ["a", "b", "b"]


def test_json_and_the_status_when_all_fail(gridnet_map):
    done = gridnet_map("--json", "--timeout=0.2", "--get={#}", "echo; sleep {}", ":::", "600", status=4)
    [task] = json.loads(done.stdout)["tasks"]
    assert (task["input"], task["error"]) == ("600", "killed after its timeout of 0.2 s")


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=lambda blow: blow.name)
def test_a_killed_run_leaves_nothing_running_and_resumes(gridnet_map, folder, blow, tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    stall = f"[ {{}} -lt 5 -o -e {folder}/go ] || {{ echo $$ >> {folder}/pids; exec sleep 600; }}"
    command = f"echo {{}} >> {folder}/ran; {stall}; echo {{}} | tee {{}}.out"
    arguments = ["-j2", "--get={}.out", command, ":::", *"12345678"]
    process = subprocess.Popen(
        [*GRIDNET, "map", *arguments], stderr=subprocess.PIPE, text=True, process_group=0
    )
    try:
        wait_until(lambda: len(lines_of(folder / "pids")) == 2, seconds=PATIENCE)
        wait_until(lambda: len(list(folder.glob("*.out"))) == 4)
        (os.killpg if blow == signal.SIGINT else os.kill)(process.pid, blow)
        said = process.communicate(timeout=PATIENCE)[1]
    finally:
        process.kill()
    if blow == signal.SIGINT:
        assert said == "gridnet: interrupted with 4 of 8 tasks done: run it again to resume\n"
        assert process.returncode == 130
    wait_until(lambda: not any(map(is_running, lines_of(folder / "pids"))) and not any(scratch.iterdir()))
    (folder / "go").touch()
    assert gridnet_map(*arguments).stdout.split() == [b"%d" % number for number in range(1, 9)]
    assert Counter(lines_of(folder / "ran")) == Counter("1234556678")
    assert len(list(folder.glob("*.out"))) == 8


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["wc", "-l", "{}", ":::", "a"], 2, "in quotes"),
        (["echo", ":::", "a", "--pool", "p"], 2, "options go before"),
        (["echo", ":::", "a", ":::", "b"], 2, "one list"),
        (["--job=job.toml", "--put=x"], 2, "belong in"),
        (["echo", "::::", "missing"], 1, "can't read missing"),
        (["--requires=gpu", "echo", ":::", "a"], 1, "--attribute gpu"),
    ],
)
def test_mistakes_are_named(gridnet_map, arguments, status, complaint):
    assert complaint in " ".join(gridnet_map(*arguments, status=status).stderr.replace("│", "").split())
