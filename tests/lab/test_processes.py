import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trio

from gridnet.errors import ConnectError
from gridnet.lab import Lab, LabError, LabUnavailableError, caller


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0].replace("Z", "gone")
    except (FileNotFoundError, ProcessLookupError):
        return "gone"


def wait_for_state(wanted, *pids):
    deadline = time.monotonic() + 10
    while any(state(pid) != wanted for pid in pids):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_run_keeps_words_folder_and_environment(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("https_proxy", "unused")
    host = lab.host("host")
    lab.env["A"], host.env["B"] = 1, 2
    script = 'echo "$A$B$C$https_proxy $PWD $0"; cat'
    done = host.run(["sh", "-c", script, "$x; y"], env={"C": 3}, cwd=tmp_path, input="in")
    assert done.stdout == f"123 {tmp_path} $x; y\nin"


def test_failed_command_shows_what_it_printed(lab):
    host = lab.host("host")
    with pytest.raises(subprocess.CalledProcessError, match="No such file"):
        host.run("ls /absent")
    assert host.run("false", check=False).returncode == 1
    with pytest.raises(subprocess.TimeoutExpired):
        host.run("sleep 60", timeout=0.1)


def test_server_on_one_host_and_function_on_another(lab):
    def fetch():
        with socket.create_connection(("server", 8000)) as connection:
            connection.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
            return connection.recv(12)

    server = lab.host("server")
    with pytest.raises(TimeoutError, match="nothing listens"):
        server.wait_for_port(8000, timeout=0)
    server.popen("python -m http.server 8000")
    server.wait_for_port(8000)
    assert lab.host("client").call(fetch) == b"HTTP/1.0 200"


async def doubler(first):
    caller.send(os.getpid())
    return first + 2 * await trio.to_thread.run_sync(caller.receive)


def test_background_function_talks_with_its_caller(lab):
    call = lab.host("host").start(doubler, 1)
    assert call.receive() == call.process.pid
    with pytest.raises(TimeoutError, match="doubler on host is still running"):
        call.result(timeout=0.05)
    call.send(20)
    assert call.result() == 41
    with pytest.raises(LabError, match="without sending"):
        call.receive()


def test_a_function_runs_on_when_its_call_is_dropped(lab):
    host = lab.host("host")
    host.start(lambda: socket.create_server(("", 80)).accept())
    host.wait_for_port(80)
    with host.socket() as dialler:
        assert dialler.connect_ex((host.address, 80)) == 0


def test_exceptions_and_deaths_come_back(lab):
    def fail():
        raise ConnectError("no way")

    host = lab.host("host")
    with pytest.raises(ConnectError, match=r"(?s)no way.*Raised by fail on host.*in fail"):
        host.call(fail)
    with pytest.raises(LabError, match="exit status 3"):
        host.call(os._exit, 3)


def test_freeze_thaw_and_kill_touch_one_host(lab):
    host, other = lab.host("host"), lab.host("other")
    victim, bystander = host.popen("sleep 60"), other.popen("sleep 60")
    wait_for_state("S", victim.pid, bystander.pid)
    host.freeze()
    wait_for_state("T", victim.pid)
    host.thaw()
    wait_for_state("S", victim.pid)
    host.kill()
    assert victim.wait(10) == -signal.SIGKILL
    assert state(bystander.pid) == "S"


OWNER = """
import os, sys
from gridnet.lab import Lab, Nat
with Lab() as lab:
    site = lab.site("home", Nat(ports="sequential"), delay=0.001)
    laptop, server = site.host("laptop"), lab.host("server")
    server.popen("python -m http.server 80", stdout=-3, stderr=-3)
    server.wait_for_port(80)
    laptop.socket().connect((server.address, 80))
    site.gateway.forget_connections()
    site.uplink.limit(10)
    site.uplink.cut()
    daemon = int(laptop.run(["sh", "-c", "setsid unshare --net sleep 60 >/dev/null 2>&1 & echo $!"]).stdout)
    children = open(f"/proc/self/task/{os.getpid()}/children").read()
    print(os.getuid(), daemon, children, flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("ending", ["close", "kill"])
@pytest.mark.parametrize("user", ["this", "ordinary"])
def test_nothing_is_left_behind(as_ordinary_user, user, ending):
    command = [sys.executable, "-c", OWNER]
    command = as_ordinary_user(command) if user == "ordinary" else command
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as owner:
        uid, *pids = map(int, owner.stdout.readline().split())
        assert uid != 0 or user == "this"
        assert len(pids) == 4  # the daemon, the keeper, the delay line, the server
        assert "gone" not in map(state, pids)
        if ending == "kill":
            os.killpg(owner.pid, signal.SIGKILL)
    assert owner.returncode == (0 if ending == "close" else -signal.SIGKILL)
    wait_for_state("gone", *pids)


def test_processes_are_root_with_the_owners_user_namespace_only_if_it_is_root(lab):
    host = lab.host("host")
    assert host.run("id -u").stdout == "0\n"
    shared = host.run("readlink /proc/self/ns/user").stdout.strip() == str(
        Path("/proc/self/ns/user").readlink()
    )
    assert shared == (os.geteuid() == 0)


def test_missing_tool_is_named(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda tool, path: None if tool == "nft" else tool)
    with pytest.raises(LabUnavailableError, match="needs nft: `apt install nftables`"):
        Lab()


def test_refused_namespaces_are_explained(as_ordinary_user):
    # A user namespace that maps nobody may not make another.
    program = "import gridnet.lab; gridnet.lab.Lab()"
    command = as_ordinary_user(["unshare", "--user", sys.executable, "-c", program])
    error = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()[-1]
    assert "LabUnavailableError: the lab needs network namespaces" in error
    assert "allow user namespaces" in error
