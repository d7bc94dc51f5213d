import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.support import GRIDNET

DEMO = [*GRIDNET, "demo"]
METHODS = {
    # from: to server, desktop, laptop, frontend, node
    "server": "-       reverse reverse reverse relay",
    "desktop": "direct -       splice  splice  relay",
    "laptop": "direct  splice  -       splice  relay",
    "frontend": "direct splice splice  -       direct",
    "node": "relay     relay   relay   direct  -",
}


def run(command, **env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=170)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def check_count(report):
    assert (report["queens"]["solutions"], report["queens"]["unique"]) == (14_772_512, 1_846_955)
    assert {worker["name"] for worker in report["queens"]["workers"]} == set(report["sites"])


def test_an_ordinary_user_gets_the_firewalled_grid(as_ordinary_user):
    with tempfile.TemporaryDirectory() as cache:
        Path(cache).chmod(0o777)
        report = json.loads(run(as_ordinary_user([*DEMO, "--queens=16", "--json"]), NUMBA_CACHE_DIR=cache))
    assert (report["network"], report["no_lab"]) == ("lab", None)
    found = {(each["source"], each["target"]): each for each in report["connections"]}
    for source, row in METHODS.items():
        for target, best in zip(METHODS, row.split(), strict=True):
            if source != target:
                connection = found[source, target]
                assert (connection["method"], connection["plain"]) == (best, best == "direct"), connection
    check_count(report)


@pytest.mark.usefixtures("lab")
def test_text_has_both_matrices_and_ignores_the_users_own_grid(home):
    text = run([*DEMO, "--queens=8"], COLUMNS="120", GRIDNET_ROUTERS="127.0.0.1:1", GRIDNET_METHODS="relay")
    titles = next(line for line in text.splitlines() if "Plain sockets" in line)
    assert titles.split() == "Plain sockets: 5 of 20 gridnet: 20 of 20".split()  # noqa: SIM905
    assert text.count("reverse") > 1
    assert "8 queens: 92 solutions, 12 unique" in text
    assert not list(home.iterdir())


def test_loopback_forces_each_method():
    report = json.loads(run([*DEMO, "--loopback", "--queens=16", "--json"]))
    assert report["network"] == "loopback"
    assert [each["method"] for each in report["connections"]] == ["direct", "reverse", "splice", "relay"]
    check_count(report)


def test_without_namespaces_it_says_so_and_carries_on(lab):
    # A user namespace that maps nobody has no privileges, and may not make another.
    text = lab.bare_host("desk").run(["unshare", "--user", *DEMO, "--queens=8"], env={"COLUMNS": 400}).stdout
    assert "the lab needs network namespaces" in text
    assert "only-splice" in text
    assert "92 solutions" in text


@pytest.mark.parametrize("where", [[], ["--loopback"]], ids=["lab", "loopback"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_demo_ends_quietly_with_all_its_processes(lab, tmp_path, where, number):
    pipe = subprocess.PIPE
    demo = lab.bare_host("desk").popen(
        [*DEMO, "--queens=21", *where], env={"TMPDIR": tmp_path}, stdout=pipe, stderr=pipe, text=True
    )
    assert any("encrypted bytes" in line for line in demo.stdout)
    time.sleep(1)
    demo.send_signal(number)
    # Every process of the demo holds these pipes, so they end only when all have.
    assert demo.communicate(timeout=20)[1] == ""
    assert demo.returncode == (130 if number == signal.SIGINT else -number)


def test_an_impossible_board_is_refused_at_once():
    done = subprocess.run([*DEMO, "--queens=0"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "gridnet: the board's size must be from 1 to 27, not 0\n"
