"""Copying between any two places where sh runs: tar packs at one, and unpacks at the other.

What arrives lands in a hidden draft folder, and moves into place only when both ends have succeeded.
"""

import fnmatch
import os
import posixpath
import secrets
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, NamedTuple, Protocol

from gridnet.deploy.errors import DeployError, UnusableError, last_words
from gridnet.deploy.orders import MARK

DRAFT = ".gridnet-draft-"
_SCRIPT_BYTES = 20_000  # of names in one script; quoting can multiply that, and an argument has 128 KiB
_MARK = shlex.quote(MARK.decode())
# Each file is replaced in one step, and keeps its permissions. Links and devices are written through.
_PLACE = (
    'place() { if [ -d "$1" ] && [ -d "$2" ]; then for f in "$1"/* "$1"/.[!.]* "$1"/..?*; do '
    'if [ -e "$f" ]; then place "$f" "$2/${f##*/}"; fi; done; '
    'elif [ -d "$2" ] || { [ -d "$1" ] && [ -e "$2" ]; }; then '
    'echo "a file and a folder would both be $2" >&2; exit 1; '
    'elif [ -L "$2" ] || { [ -e "$2" ] && ! { [ -f "$2" ] && [ -w "$2" ]; }; }; then cat "$1" >"$2" || exit; '
    'else if [ -e "$2" ]; then { chmod --reference="$2" "$1" || '
    'chmod "$(stat -c %a "$2" || stat -f %Lp "$2")" "$1"; } 2>/dev/null; fi; '
    'mv -f "$1" "$2" || exit; fi; }'
)

# Runs a script with this input and output. Returns its exit status and what it wrote to standard error.
Runner = Callable[[str, IO[bytes], IO[bytes]], tuple[int, bytes]]


class Offer(NamedTuple):
    """Files and folders that are ready to be taken."""

    shell: "Shell"
    folder: str
    names: Sequence[str]


class Adaptor(Protocol):
    """Its methods raise `UnusableError` if another adaptor might do better."""

    name: str

    def offer(self, path: str) -> list[Offer]: ...

    def take(self, offer: Offer, path: str) -> None:
        """If `path` is a folder or ends in a slash, the offer goes into it. Otherwise it gets that name."""


def runner_of(command: Callable[[str], list[str]]) -> Runner:
    def run(script: str, source: IO[bytes], sink: IO[bytes]) -> tuple[int, bytes]:
        done = subprocess.run(command(script), stdin=source, stdout=sink, stderr=subprocess.PIPE)
        return done.returncode, done.stderr

    return run


class Shell:
    def __init__(self, name: str, run: Runner, start: str = "cd; ") -> None:
        self.name = name
        self._run = run
        self._start = start

    def offer(self, path: str) -> list[Offer]:
        """If there is nothing of that very name, `path` is a pattern."""
        found = self._ask(
            f'p={_word(path)}; IFS=; if [ -e "$p" ]; then set -- "$p"; else set -- $p; fi; '
            "[ -e \"$1\" ] || { echo 'no such file or folder' >&2; exit 1; }; printf '%s\\000' \"$@\""
        )
        paths = found.split("\0")[:-1]
        wanted = split(path)[1]
        for name in (split(each)[1] for each in paths):  # the other end doesn't get to choose
            if name != wanted and not fnmatch.fnmatchcase(name, wanted):
                raise DeployError(f"asked for {wanted!r}, it offered {name!r:.200}")
        return offers_of(self, paths)

    def take(self, offer: Offer, path: str) -> None:
        draft = DRAFT + secrets.token_hex(6)
        must_be_folder = path.endswith("/") or len(offer.names) > 1
        folder = self._ask(
            f"p={_word(path)}; "
            + ('mkdir -p "$p" || exit; ' if must_be_folder else "")
            + '[ -d "$p" ] || p=$(dirname "$p"); '
            '[ -d "$p" ] || { echo "there is no folder $p" >&2; exit 1; }; '
            f'mkdir -m 700 "$p/{draft}" && mkdir "$p/{draft}/new" && printf %s "$p"'
        )
        draft = _word(f"{folder}/{draft}")
        discard = f"chmod -R u+rwX {draft}; rm -rf {draft}"
        try:
            for names in _batches(offer.names):
                self._receive(offer._replace(names=names), f"{draft}/new")
            for names in _batches(offer.names):
                self._ask(
                    f"{_PLACE}; p={_word(path)}; for n in {shlex.join(names)}; do t=$p; "
                    'if [ -d "$p" ]; then t=$p/$n; case $n in */*) mkdir -p "${t%/*}";; esac; fi; '
                    f's={draft}/new; [ "$n" = . ] || s=$s/$n; place "$s" "$t"; done'
                )
        finally:
            with suppress(DeployError):
                self._ask(discard)

    def _receive(self, offer: Offer, draft: str) -> None:
        names = shlex.join(f"./{name}" for name in offer.names)
        tar = "TAR_OPTIONS=--no-unquote tar"  # or GNU's would read backslashes in names as escapes
        pack = f"cd {_word(offer.folder)} && echo {_MARK} && {tar} -chf - --exclude='{DRAFT}*' {names}"
        unpack = (
            f"while IFS= read -r line; do case $line in *{_MARK}) break;; esac; done; "
            f"tar -xof - -C {draft} && "
            f"cat >/dev/null && find {draft} -type d ! -perm -200 -exec chmod u+w {{}} +"
        )
        reading, writing = os.pipe()
        with ThreadPoolExecutor() as threads:
            sending = threads.submit(offer.shell._pipe, pack, os.devnull, writing)
            received = self._pipe(unpack, reading, os.devnull)
        if complaints := [each for each in (sending.result(), received) if each]:
            raise DeployError("\n  ".join(complaints))

    def _pipe(self, script: str, source: int | str, sink: int | str) -> str:
        """Return what went wrong, if anything did. Closing the pipe ends whoever is at its other end."""
        with open(source, "rb", 0) as reading, open(sink, "wb", 0) as writing:  # noqa: PTH123
            try:
                status, errors = self._run(self._start + script, reading, writing)
            except UnusableError as error:
                return str(error)
        return last_words(errors, 4) if status else ""

    def _ask(self, script: str) -> str:
        """Return what the script prints."""
        ready = f"command -v tar >/dev/null || {{ echo 'there is no tar' >&2; exit 1; }}; printf %s {_MARK}; "
        with open(os.devnull, "rb") as nothing, tempfile.TemporaryFile() as output:  # noqa: PTH123
            status, errors = self._run(self._start + ready + script, nothing, output)
            output.seek(0)
            noise, began, answer = output.read().partition(MARK)
        if not began:
            raise UnusableError(last_words(noise + errors, 3))
        if status:
            raise DeployError(last_words(errors, 4))
        return os.fsdecode(answer)


_run_here = runner_of(lambda script: ["sh", "-c", script])
HERE = Shell("local", _run_here, start="")
AT_HOME = Shell("local", _run_here)  # this machine as a site, whose paths start at the home folder


def split(path: str) -> tuple[str, str]:
    """The folder and the name. The name "." stands for all that is in the folder."""
    folder, name = posixpath.split(path.rstrip("/") or "/")
    return (path, ".") if name in ("", "..") else (folder or ".", name)


def offers_of(shell: Shell, paths: Sequence[str]) -> list[Offer]:
    by_folder: dict[str, list[str]] = {}
    for folder, name in map(split, paths):
        by_folder.setdefault(folder, []).append(name)
    return [Offer(shell, folder, names) for folder, names in by_folder.items()]


def _word(path: str) -> str:
    """A path that no command takes for an option."""
    return shlex.quote(path if path.startswith(("/", "./")) else f"./{path}")


def _batches(names: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for name in names:
        if size > _SCRIPT_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(name)
        size += len(os.fsencode(name)) + 4
    yield batch
