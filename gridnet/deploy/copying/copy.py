"""Choosing, for each operation, the first adaptor that works."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from gridnet.deploy.copying import grid
from gridnet.deploy.copying.couriers import Fsspec, Sftp
from gridnet.deploy.copying.location import Location
from gridnet.deploy.copying.shell import AT_HOME, HERE, Adaptor, Offer, Shell, offers_of, runner_of
from gridnet.deploy.deployment import Deployment, deployments, find_site
from gridnet.deploy.errors import DeployError, UnusableError
from gridnet.deploy.login import Login
from gridnet.deploy.orders import Pull

T = TypeVar("T")


def copy(sources: Sequence[str], destination: str, say: Callable[[str], object] = lambda _: None) -> None:
    """Copy files and folders as `cp -R` does. `say` hears which adaptors did it."""
    target, origins = Location.parse(destination), list(map(Location.parse, sources))
    if len(origins) > 1:
        target = _as_folder(target)
    with ExitStack() as stack:
        adaptors = cache(partial(_adaptors, stack=stack))

        def first_working(place: Location, verb: str, operation: Callable[[Adaptor], T]) -> T:
            failures = []
            for adaptor in adaptors(place.scheme, place.host):
                try:
                    result = operation(adaptor)
                except UnusableError as error:
                    failures.append(f"{adaptor.name}: {error}")
                    say(f"{verb} {place}: {failures[-1]}")
                except DeployError as error:
                    raise DeployError(f"can't {verb} {place}: {error}") from None
                else:
                    say(f"{verb} {place}: {adaptor.name}")
                    return result
            raise DeployError("\n  ".join([f"can't {verb} {place}; no adaptor works:", *failures]))

        if len(origins) == 1 and _pulled(origins[0], target, say):
            return
        offers = _local_offers([each.path for each in origins if each.scheme == "file"])
        for origin in origins:
            if origin.scheme != "file":
                offers += first_working(origin, "read", partial(_offer, origin.path))
        names = [name for offer in offers for name in offer.names if name != "."]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise DeployError(f"two sources are called {twice!r}, and one would overwrite the other")
        if len(names) > 1:
            target = _as_folder(target)
        for offer in offers:
            first_working(target, "copy to", partial(_take, offer, target.path))


def shell_of(deployment: Deployment) -> Shell:
    return Shell("ssh", runner_of(deployment.login.command)) if deployment.login else HERE


def _offer(path: str, adaptor: Adaptor) -> list[Offer]:
    return adaptor.offer(path)


def _take(offer: Offer, path: str, adaptor: Adaptor) -> None:
    adaptor.take(offer, path)


def _as_folder(place: Location) -> Location:
    return place._replace(path=place.path.rstrip("/") + "/")


def _local_offers(paths: list[str]) -> list[Offer]:
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (a trailing slash counts)
            raise DeployError(f"can't read {path}: no such file or folder")
    return offers_of(HERE, paths)


def _pulled(origin: Location, target: Location, say: Callable[[str], object]) -> bool:
    """Between two sites that are up, the destination fetches for itself, by the grid's best path."""
    source, sink = (
        _open_deployment(each.host) if each.scheme == "site" else None for each in (origin, target)
    )
    if not (source and sink):
        return False
    try:
        list(sink.tell(Pull(source.site.name, origin.path, target.path)))
    except DeployError as error:
        say(f"copy to {target}: site to site: {error}")
        return False
    say(f"copy to {target}: site to site")
    return True


def _open_deployment(host: str) -> Deployment | None:
    known = deployments()
    deployment = known.get(host.lower()) or next((d for d in known.values() if d.site.host == host), None)
    return deployment if deployment and deployment.login and deployment.login.is_open() else None


def _adaptors(scheme: str, host: str, stack: ExitStack) -> list[Adaptor]:
    if scheme == "file":
        return [HERE]
    if scheme == "site" and find_site(host).is_local:
        return [AT_HOME]
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gridnet-")))
    if scheme not in ("site", "ssh", "gridnet"):
        return [Fsspec(scheme, scratch)]
    through_grid = Shell("grid", partial(grid.run_at, host.lower()))
    if scheme == "gridnet":
        return [through_grid]
    deployment = _open_deployment(host)
    outcome: list[Login | DeployError] = [deployment.login] if deployment and deployment.login else []

    def login() -> Login:
        if not outcome:  # only one try: sites lock accounts after a few failures
            try:
                outcome.append(opened := Login.open(find_site(host).host, lasting=False))
                stack.callback(opened.close)
            except DeployError as error:
                outcome.append(error)
        if isinstance(outcome[0], DeployError):
            raise UnusableError(outcome[0])
        return outcome[0]

    logins: list[Adaptor] = [
        Shell("ssh", runner_of(lambda text: login().command(text))),
        Sftp(login, scratch),
    ]
    if scheme == "ssh" or "@" in host:
        return logins
    return [*logins, through_grid] if deployment else [through_grid, *logins]
