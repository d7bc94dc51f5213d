"""Running one of gridnet's own programs on a site, and hearing its answers."""

import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

from gridnet.deploy.errors import DeployError, last_words
from gridnet.deploy.login import SSH_FAILED, Login
from gridnet.deploy.orders import MARK
from gridnet.deploy.sites import Site


def site_command(site: Site, login: Login | None, script: str) -> list[str]:
    """The arguments that run an sh script after the site's `setup`. Without a login it runs here."""
    if site.setup:  # only a login shell knows `module`
        setup = f"eval {shlex.quote(site.setup)} </dev/null >&2"
        failure = "echo \"the site's 'setup' failed\" >&2; exit 1"
        script = "exec bash -lc " + shlex.quote(f"{setup} || {{ {failure}; }}; {script}")
    return login.command(script) if login else ["sh", "-c", script]


def converse(command: list[str], say: Callable[[IO[bytes]], object]) -> Iterator[bytes]:
    """Let `say` write the command's input, and yield its answers. Its failure raises `DeployError`."""
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, process_group=0) as process,
    ):
        assert process.stdin and process.stdout
        stray = b""
        try:
            with suppress(BrokenPipeError), process.stdin:  # why it left early is in `errors`
                say(process.stdin)
            for line in process.stdout:
                if MARK in line:
                    yield line.partition(MARK)[2]
                else:
                    stray = line  # such as why the login is refused a shell
            process.wait()
        finally:
            process.terminate()
        if process.returncode:
            errors.seek(0)
            cause = last_words(errors.read() or stray)
            raise DeployError(
                f"the SSH login was lost: {cause}" if process.returncode == SSH_FAILED else cause
            )
