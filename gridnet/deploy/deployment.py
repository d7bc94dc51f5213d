"""A site that is up, as this machine remembers it between commands."""

import fcntl
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from gridnet.deploy import stored
from gridnet.deploy.errors import DeployError
from gridnet.deploy.login import Login
from gridnet.deploy.orders import Answer, Letter, Order
from gridnet.deploy.remote import converse, site_command
from gridnet.deploy.sites import Site, read_sites, site_of_host
from gridnet.settings import home_folder

A = TypeVar("A", bound=Answer)


class Origin(Struct):
    file: str
    version: Literal[1] = 1


class Deployment(Struct):
    site: Site
    grid: str  # the key's fingerprint
    login: Login | None = None  # None for this machine
    python: str = ""  # an interpreter there that has gridnet; empty until it is installed
    home: str = ""  # its GRIDNET_HOME
    router_port: int = 0
    link_port: int = 0  # where the login forwards to that router
    source: str = ""  # the digest of the gridnet that last brought it up, all the way
    version: Literal[1] = 1

    def save(self) -> None:
        stored.save(_folder() / f"{self.site.name}.json", self)

    def forget(self) -> None:
        if self.login:
            self.login.close()
        (_folder() / f"{self.site.name}.json").unlink(missing_ok=True)

    def is_logged_in(self) -> bool:
        return self.site.is_local or bool(self.login and self.login.is_open())

    def log_in(self) -> None:
        """Log in, unless the last login is still open."""
        if not self.is_logged_in():
            if self.login:
                self.login.close()
            self.login, self.link_port, self.source = Login.open(self.site.host), 0, ""
            self.save()

    def tell(self, order: Order, site: Site | None = None) -> Iterator[Answer]:
        """Have the site's agent carry out an order, perhaps with other batch settings than the usual."""
        agent = shlex.join([self.python, "-P", "-m", "gridnet.deploy.site.agent"])
        command = site_command(self.site, self.login, f"GRIDNET_HOME={shlex.quote(self.home)} exec {agent}")
        try:
            letter = msgspec.json.encode(Letter(site or self.site, order))
        except UnicodeEncodeError as error:
            raise DeployError(f"{error.object!r:.200} is not text in UTF-8: rename it") from None
        for answer in converse(command, lambda pipe: pipe.write(letter)):
            yield msgspec.json.decode(answer, type=Answer)

    def ask(self, order: Order, kind: type[A], site: Site | None = None) -> list[A]:
        return [answer for answer in self.tell(order, site) if isinstance(answer, kind)]


def deployments() -> dict[str, Deployment]:
    found = (stored.load(file, Deployment) for file in sorted(_folder().glob("*.json")))
    return {each.site.name: each for each in found if each}


def sites_named(words: Sequence[str]) -> list[Site]:
    """Each word is a sites file, or what `find_site` takes. None means the home's, and those up."""
    if not words:
        listed = read_sites(_own_file()) if _own_file().exists() else {}
        words = [*listed, *deployments()]
    sites: dict[str, Site] = {}
    for word in words:
        for site in _remember(Path(word)).values() if _is_file(word) else [find_site(word)]:
            if sites.setdefault(site.name, site) != site:
                raise DeployError(f"two different sites are called {site.name!r}: rename one in a sites file")
    return list(sites.values())


def names_of(words: Sequence[str]) -> list[str]:
    each = (read_sites(Path(word)) if _is_file(word) else [site_of_host(word).name] for word in words)
    return list(dict.fromkeys(name for names in each for name in names))


def find_site(name: str) -> Site:
    """A site of a sites file or one that is up, by its name, or else an ssh destination."""
    site = site_of_host(name)
    deployment = deployments().get(site.name)
    listed = deployment.site if deployment else None
    origin = stored.load(_origin_file(site.name), Origin)
    for file in [_own_file(), *([Path(origin.file)] if origin else [])]:
        if file.exists():
            listed = read_sites(file).get(site.name, listed)
    if listed and "@" in name:
        return msgspec.structs.replace(listed, host=site.host)
    return listed or site


def _is_file(word: str) -> bool:
    return word.lower().endswith(".toml") or "/" in word.removeprefix("ssh://")


def _remember(file: Path) -> dict[str, Site]:
    """Read a sites file. From now on its sites can be given by name, with the settings that it then has."""
    sites = read_sites(file)
    home_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in sites:
        stored.save(_origin_file(name), Origin(str(file.absolute())))
    return sites


@contextmanager
def exclusively() -> Iterator[None]:
    """Keep other commands from starting or stopping sites meanwhile."""
    home_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    _folder().mkdir(mode=0o700, exist_ok=True)
    with (_folder() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _own_file() -> Path:
    return home_folder() / "sites.toml"


def _origin_file(site: str) -> Path:
    return _folder() / f"{site}.origin"


def _folder() -> Path:
    return home_folder() / "sites"
