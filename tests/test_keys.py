import subprocess
import sys

import pytest

from gridnet import keys
from gridnet.errors import SettingsError
from tests.support import GRIDNET

# As the first release wrote them. Every later one must make the same keys of them.
STORED_GRID_KEY = "gridnet-grid-key-1:" + bytes(range(32)).hex()
STORED_ROUTER_KEY = "gridnet-router-key-1:9f2eeab8a9651f3490e45d2f8c76da297cd0681b5c79757e1f176af5e89c579f"
FINGERPRINT = "0d3407f2"


def store(home, text):
    (home / "key").touch(0o600)
    (home / "key").write_bytes(text.encode())


def run(*arguments):
    return subprocess.run([*GRIDNET, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("line", [STORED_GRID_KEY, STORED_ROUTER_KEY], ids=["grid", "router"])
@pytest.mark.parametrize("saved_as", ["{}\n", "{}", "\ufeff{}\r\n", "\n  {}  \n\n"])
def test_stored_keys_open(home, line, saved_as):
    for spelling in line, line.upper():
        store(home, saved_as.format(spelling))
        assert keys.load_keys(home).fingerprint == FINGERPRINT


@pytest.mark.parametrize("text", ["", STORED_GRID_KEY[:-1], "ssh-ed25519 AAAA"])
def test_a_damaged_key_is_refused_and_kept(home, text):
    store(home, text)
    with pytest.raises(SettingsError, match="is not a gridnet key: copy it again"):
        keys.load_keys(home)
    assert (home / "key").read_text() == text


@pytest.mark.parametrize("mode", [0o640, 0o604, 0o620])
def test_a_key_that_others_can_get_at_is_refused(home, mode):
    keys.create_key(home)
    (home / "key").chmod(mode)
    refusal = run("router")
    assert refusal.returncode == 1
    assert refusal.stderr == f"gridnet: other users have access to the grid key: run chmod 600 {home}/key\n"


def test_processes_that_make_the_first_key_at_once_agree(home):
    program = (
        "import pathlib, sys; from gridnet import keys; print(flush=True); sys.stdin.read();"
        "print(keys.load_keys(pathlib.Path(sys.argv[1])).fingerprint)"
    )
    command = [sys.executable, "-c", program, home / "new"]
    racers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(12)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    results = {(racer.stdout.read().decode().strip(), racer.wait()) for racer in racers}
    assert results == {(keys.load_keys(home / "new").fingerprint, 0)}
    assert [(file.name, file.stat().st_mode & 0o777) for file in (home / "new").iterdir()] == [("key", 0o600)]


def test_init_and_export_never_overwrite(home):
    assert run("init").stdout.startswith("Made")
    key = (home / "key").read_text()
    again = run("init").stdout
    assert again.startswith("Kept") and key.partition(":")[2].strip() not in again
    assert "never overwritten" in run("key", "export-router", home / "key").stderr
    assert (home / "key").read_text() == key


def test_rotation_keeps_the_old_key_aside(home):
    store(home, STORED_GRID_KEY)
    assert run("key", "rotate").returncode == 0
    assert run("key", "fingerprint").stdout.strip() == keys.load_keys(home).fingerprint != FINGERPRINT
    assert (home / f"key.retired-{FINGERPRINT}").read_text() == STORED_GRID_KEY
