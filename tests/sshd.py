"""A real OpenSSH server with throw-away keys, on loopback or on a host of the lab."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Sshd:
    """Servers in one folder share their keys, so the client's side of any of them opens all."""

    folder: Path
    address: str
    port: int
    log_file: Path
    process: subprocess.Popen

    @property
    def config(self):
        """The client's configuration, for `ssh -F`. It has the user and the keys, but no host or port."""
        return self.folder / "ssh_config"

    @property
    def url(self):
        return f"ssh://{self.address}:{self.port}"

    @property
    def path(self):
        """A value for PATH with which a plain `ssh` uses `config`."""
        return os.pathsep.join(
            [str(self.folder / "bin"), str(Path(sys.executable).parent), *os.get_exec_path()]
        )

    def ssh(self, *arguments):
        return ["ssh", "-F", str(self.config), *map(str, arguments)]

    def log(self):
        return self.log_file.read_text()

    def logins(self):
        return self.log().count("Accepted publickey")


@contextmanager
def open_sshd(folder, host=None, *, port=None, options=()):
    """Run sshd on a lab host's port 22, or on a free port of loopback. `options`: `["MaxSessions=1"]`."""
    folder = Path(folder) / "ssh"
    if not folder.exists():
        _make_keys_and_client(folder)
    address, port = (host.address, port or 22) if host else ("127.0.0.1", port or _free_port())
    log_file = folder / f"{address}-{port}.log"
    log_file.write_text("")
    settings = [  # for most keywords the first value wins
        *options,
        f"ListenAddress={'0.0.0.0' if host else address}:{port}",
        f"HostKey={folder / 'host_key'}",
        f"AuthorizedKeysFile={folder / 'user_key.pub'}",
        "AuthenticationMethods=publickey",
        "PermitUserRC=no",
        "StrictModes=no",
        "PidFile=none",
    ]
    command = [shutil.which("sshd") or "/usr/sbin/sshd", "-D", "-f", os.devnull, "-E", str(log_file)]
    command += [f"-o{setting}" for setting in settings]
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # root's sshd confines its children there
    elif host:  # the root of a user namespace can't switch users, so sshd mustn't think it is root
        host.sysctl({"net.ipv4.ip_unprivileged_port_start": 0})
        command = ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}", *command]
    with (host.popen if host else subprocess.Popen)(command) as process:
        try:
            server = Sshd(folder, address, port, log_file, process)
            deadline = time.monotonic() + 30
            while "Server listening" not in server.log():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"sshd did not start: {server.log()}")
                time.sleep(0.01)
            yield server
        finally:
            process.kill()


def _make_keys_and_client(folder):
    (folder / "bin").mkdir(parents=True)
    for key in "host_key", "user_key":
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text(f"* {(folder / 'host_key.pub').read_text()}")
    (folder / "ssh_config").write_text(
        f"User {getpass.getuser()}\n"
        f"IdentityFile {folder / 'user_key'}\n"
        f"UserKnownHostsFile {folder / 'known_hosts'}\n"
        "GlobalKnownHostsFile none\n"
        "IdentitiesOnly yes\n"
        "IdentityAgent none\n"
        "UpdateHostKeys no\n"
        "BatchMode yes\n"
    )
    wrapper = folder / "bin" / "ssh"
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder / "ssh_config"} "$@"\n')
    wrapper.chmod(0o755)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]
