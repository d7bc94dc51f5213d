"""The benchmark's child processes."""

import json
import select
import subprocess
import time
from contextlib import contextmanager, suppress

PATIENCE = 90  # seconds for any one answer


class RouteError(Exception):
    """A process ended, or fell silent."""


class Process:
    def __init__(self, popen, log):
        self.pid = popen.pid
        self._popen, self._log = popen, log

    def line(self):
        if not select.select([self._popen.stdout], [], [], PATIENCE)[0]:
            raise self._failure(f"said nothing for {PATIENCE} s")
        if not (line := self._popen.stdout.readline()):
            raise self._failure("ended")
        return line.decode()

    def tell(self, workload, **arguments):
        with suppress(BrokenPipeError):  # `result` says why
            self._popen.stdin.write(json.dumps([workload, arguments]).encode() + b"\n")

    def result(self):
        return json.loads(self.line())

    def ask(self, workload, **arguments):
        self.tell(workload, **arguments)
        return self.result()

    def wait_until(self, ready):
        deadline = time.monotonic() + PATIENCE
        while not ready():
            if self._popen.poll() is not None or time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(0.01)

    def log(self):
        return self._log.read_text(errors="replace")

    def _failure(self, what):
        return RouteError(f"{self._log.stem} {what}:\n{self.log()[-3000:]}")


@contextmanager
def open_process(host, command, log, env):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        log.open("w") as errors,
        host.popen(list(map(str, command)), env=env, stderr=errors, **pipes) as popen,
    ):
        try:
            yield Process(popen, log)
        finally:
            popen.kill()


def free_port(host):
    with host.socket() as sock:
        sock.bind((host.address, 0))
        return sock.getsockname()[1]


def is_listening(host, port):
    with host.socket() as sock:
        return sock.connect_ex((host.address, port)) == 0
