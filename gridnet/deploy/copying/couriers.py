"""Adaptors for places without a shell. They carry files to and from a scratch folder on this machine."""

import posixpath
import secrets
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from gridnet.deploy.copying.shell import DRAFT, HERE, Offer, split
from gridnet.deploy.errors import DeployError, UnusableError, last_words
from gridnet.deploy.login import Login


class Sftp:
    """For accounts that may transfer files, but not run commands."""

    name = "sftp"

    def __init__(self, login: Callable[[], Login], scratch: Path) -> None:
        self._login = login
        self._scratch = scratch

    def offer(self, path: str) -> list[Offer]:
        folder, name = tempfile.mkdtemp(dir=self._scratch), split(path)[1]
        self._do(["get -pR", path, f"{folder}/{'all' if name == '.' else name}"])
        return [Offer(HERE, f"{folder}/all" if name == "." else folder, [name])]

    def take(self, offer: Offer, path: str) -> None:
        if path.endswith("/"):
            self._do(["-mkdir", path])
        try:
            self._do(["cd", path])
        except UnusableError:
            is_folder = False
        else:
            is_folder = True
        for name, file in _brought_here(offer, self._scratch):
            target = posixpath.join(path, name) if is_folder else path
            if file.is_dir():
                self._do(["-mkdir", target], ["lcd", str(file)], ["put -pR", ".", target])
            else:
                draft = posixpath.join(posixpath.dirname(target), DRAFT + secrets.token_hex(6))
                self._do(["put -p", str(file), draft], ["rename", draft, target])

    def _do(self, *commands: list[str]) -> None:
        batch = "".join(" ".join([verb, *map(_sftp_word, words)]) + "\n" for verb, *words in commands)
        done = subprocess.run(self._login().sftp(), input=batch.encode(), capture_output=True)
        if done.returncode:
            raise UnusableError(last_words(done.stderr, 2))


class Fsspec:
    """HTTP, and whatever else fsspec knows."""

    def __init__(self, protocol: str, scratch: Path) -> None:
        self.name = protocol
        self._is_http = protocol in ("http", "https")
        self._scratch = scratch

    def offer(self, path: str) -> list[Offer]:
        folder, name = tempfile.mkdtemp(dir=self._scratch), split(unquote(urlsplit(path).path))[1]
        name = "index.html" if name == "." else name
        with self._open(path) as (system, inner):
            if self._is_http:  # where `get` would take a ? for a wildcard, and follow a page's links
                system.get_file(inner, f"{folder}/{name}")
            else:
                system.get(inner, f"{folder}/{name}", recursive=True)
        return [Offer(HERE, folder, [name])]

    def take(self, offer: Offer, path: str) -> None:
        for name, item in _brought_here(offer, self._scratch):
            with self._open(path) as (system, inner):
                is_folder = path.endswith("/") or (not self._is_http and system.isdir(inner))
                for file in filter(Path.is_file, [item, *item.rglob("*")]):
                    parts = Path(name if is_folder else "", file.relative_to(item)).parts
                    target = posixpath.join(inner, *(map(quote, parts) if self._is_http else parts))
                    if self._is_http:
                        length = {"Content-Length": str(file.stat().st_size)}
                        system.put_file(str(file), target, method="put", headers=length)
                    else:
                        system.makedirs(posixpath.dirname(target), exist_ok=True)
                        system.put_file(str(file), target)

    @contextmanager
    def _open(self, url: str) -> Iterator[tuple[Any, str]]:
        import fsspec

        try:
            if self._is_http:
                import aiohttp

                patience = aiohttp.ClientTimeout(sock_connect=20, sock_read=300)  # not 5 minutes in all
                session = {"timeout": patience, "trust_env": True}
                yield fsspec.filesystem("http", client_kwargs=session), url
            else:
                yield fsspec.url_to_fs(url)
        except FileNotFoundError:
            raise DeployError("no such file or folder") from None
        except Exception as error:  # each protocol's library has its own
            raise UnusableError(last_words((str(error) or repr(error)).encode())) from None


def _brought_here(offer: Offer, scratch: Path) -> list[tuple[str, Path]]:
    folder = offer.folder
    if offer.shell is not HERE:
        HERE.take(offer, folder := tempfile.mkdtemp(dir=scratch))
    return [(name, Path(folder, name)) for name in offer.names]


def _sftp_word(text: str) -> str:
    """Within quotes, sftp takes wildcards as text. It reads one command a line."""
    if "\n" in text or "\r" in text:
        raise DeployError(f"sftp can't name a file with a line break: {text!r}")
    if text.startswith("-"):
        text = f"./{text}"
    return "'" + text.replace("'", "'\"'\"'") + "'"
