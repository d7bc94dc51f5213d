"""`up` and `down`, and the mistakes that one makes with them."""

import json
import os
import signal

import psutil
import pytest

from gridnet.keys import load_keys
from gridnet.lab import Firewall
from tests.grid import wait_until

pytestmark = pytest.mark.timeout(600)


def routers(world):
    return {router["name"] for router in json.loads(world.gridnet("status --json").stdout)["routers"]}


def test_repeating_is_harmless_and_mends_a_lost_login(world):
    home = world.add("box", workers=1, folder="my $(things)/it's here!")
    theirs = home / ".config/gridnet/key"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("another grid's")
    (home / ".bashrc").write_text("echo Welcome; printf 'no newline'\n")

    first = json.loads(world.gridnet("up box --wait --json").stdout)
    again = json.loads(world.gridnet("up box --json").stdout)
    assert first == again and first[0]["jobs"][0]["state"] == "running"
    assert world.servers["box"].logins() == 1

    [login] = [pid for pid in world.processes() if psutil.Process(pid).name() == "ssh"]
    os.kill(login, signal.SIGKILL)
    assert json.loads(world.gridnet("up --json").stdout) == first
    assert routers(world) == {"laptop", "box"}

    world.set("box", folder="elsewhere")
    assert "first run 'gridnet down box'" in world.refusal("up box")
    assert world.gridnet("down").stdout == "box: down, 1 job cancelled\n"
    wait_until(lambda: not world.processes(), world.processes())
    assert world.gridnet("down").stdout == "no site is up\n"
    assert theirs.read_text() == "another grid's"
    assert not list((world.folder / "tmp").iterdir())


def test_each_failure_names_its_cause_and_stops_no_other_site(world):
    world.add("good")
    world.add("snakeless", python="/bin/false", setup=f"PATH={world.folder}/snakeless-bin")
    world.add("unready", setup="module-that-is-missing load python")
    world.add("strict", sshd=["AllowTcpForwarding=no"])
    world.add("full", folder="/dev/null/gridnet")
    world.add("unset", folder="$NO_SUCH_SCRATCH/gridnet")
    world.add("shellless", sshd=["ForceCommand=internal-sftp"])
    world.set("typo", host="good:23")
    world.clusters["good"].site.set_policy(Firewall(open_ports=[22], reset=True))
    keyed = world.add("keyed")
    world.gridnet("init")
    other = keyed / f".local/share/gridnet/grids/{load_keys(world.grid_home).fingerprint}-keyed/key"
    other.parent.mkdir(parents=True)
    other.write_text("another grid's")

    done = world.gridnet("up --json", check=False)

    errors = {each["site"]: each["error"] for each in json.loads(done.stdout)}
    assert done.returncode == 1 and errors["good"] is None
    assert "no Python 3.11" in errors["snakeless"]
    assert "'setup' failed" in errors["unready"]
    assert "forbids port forwarding" in errors["strict"]
    assert "another 'folder'" in errors["full"]
    assert "$NO_SUCH_SCRATCH is not set" in errors["unset"]
    assert "sftp connections only" in errors["shellless"]
    assert "Connection refused" in errors["typo"]
    assert "holds another key" in errors["keyed"]
    world.gridnet("down")
    wait_until(lambda: not world.processes(), world.processes())
    assert other.read_text() == "another grid's"


def test_a_site_that_is_gone_stays_known_until_it_is_forgotten(world):
    world.add("box")
    world.gridnet("up box")
    world.clusters["box"].frontend.kill()
    assert "down --forget box" in world.refusal("down")
    assert world.gridnet("down --forget box").stdout == "box: forgotten\n"
    wait_until(lambda: not world.processes(), world.processes())
