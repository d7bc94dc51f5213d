"""The program behind a `Sandbox`. It forks the process that runs tasks, and can end all that one started.

Its standard input is a socket. Each socket that arrives there replaces the running process by one that
serves the new socket. When the input closes, as it does however the worker ends, nothing is left behind.

It is run by its path, and imports gridnet only for functions: for scripts it starts several times sooner.
"""

import ctypes
import importlib
import os
import pickle
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import BinaryIO

LENGTH = struct.Struct("!Q")
SHELL, FUNCTION = b"s", b"f"
PIPE_SIZE = 2**20  # the most that a pipe holds
PATIENCE = 0.05  # between looks at a script whose background processes keep its pipes open
PR_SET_CHILD_SUBREAPER = 36


def run_shell(script: str, variables: dict[str, str], folder: Path, stdout: Path, stderr: Path) -> int:
    """Run a shell script, end what it leaves in the background, and return its status."""
    environment = os.environ | variables | {"PWD": str(folder)}
    # Through pipes: were they files, a script that writes to /dev/stderr would truncate what it had said.
    with (
        stdout.open("wb") as out,
        stderr.open("wb") as err,
        Popen(
            script, shell=True, cwd=folder, env=environment, stdout=PIPE, stderr=PIPE, process_group=0
        ) as shell,
    ):
        assert shell.stdout and shell.stderr
        files: dict[int, BinaryIO] = {shell.stdout.fileno(): out, shell.stderr.fileno(): err}
        try:
            while files and shell.poll() is None:
                _drain(files, PATIENCE)
            shell.wait()
            _drain(files, 0)
        finally:
            with suppress(OSError):
                os.killpg(shell.pid, signal.SIGKILL)
    return shell.returncode


def _drain(files: dict[int, BinaryIO], seconds: float) -> None:
    for pipe in select.select(files, [], [], seconds)[0]:
        if data := os.read(pipe, PIPE_SIZE):
            files[pipe].write(data)
        else:
            del files[pipe]


def run_function(pickled: bytes) -> bytes:
    """Return the pickle of its result, or of a `Failure`."""
    from gridnet.pool.shipping import Failure, dumps, loads

    try:
        return dumps(loads(pickled)())
    except BaseException as error:
        return dumps(Failure.of(error))
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()


def answer_shell(pickled: bytes) -> bytes:
    try:
        return pickle.dumps(run_shell(*pickle.loads(pickled)))
    except OSError as error:
        return pickle.dumps(error)


def remove_folder(folder: Path) -> None:
    """Also where a task has taken away its own permissions, as unpacking an archive may."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        subprocess.run(["chmod", "-R", "u+rwX", folder], stderr=subprocess.DEVNULL)
        shutil.rmtree(folder)


def serve(connection: socket.socket) -> None:
    """Say that we are ready, then answer each request: its kind, its length and a pickle."""
    connection.sendall(b"!")
    with connection.makefile("rb") as calls:
        while kind := calls.read(1):
            pickled = calls.read(*LENGTH.unpack(calls.read(LENGTH.size)))
            answer = answer_shell(pickled) if kind == SHELL else run_function(pickled)
            connection.sendall(LENGTH.pack(len(answer)))
            connection.sendall(answer)


class Warden:
    def __init__(self) -> None:
        self._child = 0
        self._connection = socket.socket(socket.AF_UNIX)

    def watch(self, control: socket.socket) -> None:
        while True:
            signal.signal(signal.SIGCHLD, self._reap)
            self._reap()
            kind, descriptors, _, _ = socket.recv_fds(control, 1, 1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if self._child:
                _kill_descendants()
            if not descriptors:
                return
            if kind == FUNCTION:  # once here, and not again after every kill
                importlib.import_module("gridnet.pool.shipping")
            self._connection.close()
            self._connection = socket.socket(fileno=descriptors[0])
            self._connection.set_inheritable(False)
            if not (child := os.fork()):
                self._become_child(control)
            self._child = child

    def _become_child(self, control: socket.socket) -> None:
        try:
            control.close()
            os.setpgid(0, 0)  # so that a task's `kill 0` spares the warden
            serve(self._connection)
        finally:
            os._exit(0)

    def _reap(self, *_: object) -> None:
        with suppress(OSError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                if pid == self._child:  # its own children may be holding the socket open
                    self._connection.shutdown(socket.SHUT_RDWR)


def _kill_descendants() -> None:
    """Repeats until none is left, since they may be forking."""
    import psutil  # late, for a quicker start

    while True:
        killed = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
                killed.append(process.pid)
        if not killed:
            return
        for pid in killed:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)


def main(folder: str, *path: str) -> None:
    sys.path[:] = path
    if sys.platform == "linux":  # processes that detach themselves then stay our descendants
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    control = socket.socket(fileno=os.dup(0))
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    try:
        Warden().watch(control)
    finally:
        remove_folder(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
