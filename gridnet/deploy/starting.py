"""`gridnet up` and `gridnet down`."""

import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import trio
from msgspec import Struct

import gridnet
from gridnet.deploy import orders
from gridnet.deploy.bundle import own_digest
from gridnet.deploy.copying import grid
from gridnet.deploy.deployment import Deployment, deployments, exclusively
from gridnet.deploy.errors import DeployError, last_words
from gridnet.deploy.install import install
from gridnet.deploy.site import station
from gridnet.deploy.sites import LOCAL, Site, site_of_host
from gridnet.errors import ConnectError, GridnetError
from gridnet.keys import load_keys
from gridnet.settings import home_folder, load_settings

Say = Callable[[str, str], None]  # a site's name, and news of it

_LINK_SECONDS = 30


class Outcome(Struct):
    site: str
    error: str | None = None
    jobs: list[orders.JobReport] = []  # the workers that `up` keeps, or the jobs that `down` cancelled


def up(sites: Sequence[Site], say: Say, *, staff: bool = True, wait: bool = False) -> list[Outcome]:
    """Bring the sites up side by side. One's failure doesn't stop the others."""
    settings = load_settings()
    keys = load_keys(settings.home, joining=bool(settings.routers))
    keys.derive("deployment")  # refuses a router-only key
    known: dict[str, Deployment] = {}

    def log_in(site: Site) -> Callable[[], Outcome]:
        deployment = deployments().get(site.name) or Deployment(site, keys.fingerprint)
        if not deployment.home:
            deployment.forget()
            deployment = Deployment(site, keys.fingerprint)
        _check_unmoved(deployment, site, keys.fingerprint)
        deployment.site, known[site.name] = site, deployment
        deployment.log_in()
        return partial(_bring_up, deployment, own_station, partial(say, site.name), staff)

    with exclusively(), ThreadPoolExecutor() as thread:
        own_station = thread.submit(_start_own_station, keys.fingerprint)
        try:
            outcomes = _side_by_side({site.name: partial(log_in, site) for site in sites})
        finally:
            for deployment in known.values():
                if not deployment.home:  # nothing was started there
                    deployment.forget()
            own_station.exception()
            _stop_own_station_if_idle()
    for outcome in outcomes:
        if wait and outcome.jobs:
            say(outcome.site, "waiting for its workers")
            try:
                _wait_for_workers(known[outcome.site], outcome.jobs)
            except DeployError as error:
                outcome.error = str(error)
    return outcomes


def ready(site: Site, say: Say) -> Deployment:
    """The site's deployment. If it isn't up, or has lost its login, it is brought up, with no workers."""
    deployment = deployments().get(site.name)
    is_current = deployment and deployment.site == site and deployment.source == own_digest()
    if not (deployment and is_current and deployment.is_logged_in() and station.running()):
        if error := up([site], say, staff=False)[0].error:
            raise DeployError(f"{site.name}: {error}")
        if not deployment:
            say(site.name, "up, until 'gridnet down'")
    return deployments()[site.name]


def down(names: Sequence[str], *, forget: bool = False) -> list[Outcome]:
    """End the sites' jobs, routers and logins. With `forget`, only the logins."""

    def log_in(deployment: Deployment) -> Callable[[], Outcome]:
        if deployment.home and not forget:
            deployment.log_in()
        return partial(take_down, deployment)

    def take_down(deployment: Deployment) -> Outcome:
        reachable = deployment.home and not forget
        cancelled = deployment.ask(orders.Stop(deployment.grid), orders.JobReport) if reachable else []
        deployment.forget()
        return Outcome(deployment.site.name, jobs=cancelled)

    with exclusively():
        known = deployments()
        outcomes = _side_by_side({name: partial(log_in, known[name]) for name in names if name in known})
        _stop_own_station_if_idle()
    return outcomes


def _side_by_side(logins: dict[str, Callable[[], Callable[[], Outcome]]]) -> list[Outcome]:
    """Log in to one site at a time, as ssh may ask questions. What each login returns runs in a thread."""
    finished: queue.SimpleQueue[Outcome] = queue.SimpleQueue()

    def carry_on(name: str, rest: Callable[[], Outcome]) -> None:
        outcome = Outcome(name, "an unexpected error, shown above")
        try:
            outcome = rest()
        except (GridnetError, OSError) as error:
            outcome.error = str(error)
        finally:
            finished.put(outcome)

    for name, log_in in logins.items():
        try:
            threading.Thread(target=carry_on, args=(name, log_in()), daemon=True).start()
        except (GridnetError, OSError) as error:
            finished.put(Outcome(name, str(error)))
    outcomes = {(outcome := finished.get()).site: outcome for _ in logins}
    return [outcomes[name] for name in logins]


def _check_unmoved(deployment: Deployment, site: Site, grid: str) -> None:
    """What runs in the old place would be out of `down`'s reach."""
    was = deployment.site
    for what, old, new in (
        ("key", deployment.grid, grid),
        ("host", was.host, site.host),
        ("folder", was.folder, site.folder),
    ):
        if old != new:
            raise DeployError(f"it is up with another {what} ({old}): first run 'gridnet down {site.name}'")


def _bring_up(
    deployment: Deployment,
    own_station: Future[int],
    say: Callable[[str], None],
    staff: bool,
) -> Outcome:
    site, login = deployment.site, deployment.login
    if login is None:
        deployment.python, deployment.home = sys.executable, str(home_folder())
    else:
        folder, python = install(site, login, say)
        if deployment.python not in ("", python):
            say("its router and workers keep the gridnet that they started with, until 'gridnet down'")
        deployment.python, deployment.home = python, f"{folder}/grids/{deployment.grid}-{site.name}"
    deployment.save()
    if login:
        key = (home_folder() / "key").read_text("utf-8-sig").strip().lower()
        port = deployment.ask(orders.Start(key), orders.Started)[0].router_port
        if port != deployment.router_port or not deployment.link_port:
            deployment.router_port, deployment.link_port = port, login.forward(port)
            deployment.save()
    own_port = own_station.result()
    station.nudge()
    if login:
        trio.run(_wait_for_link, deployment, own_port)
    deployment.source = own_digest()
    deployment.save()
    staff = staff and site.workers is not None
    return Outcome(site.name, jobs=deployment.ask(orders.Staff(), orders.JobReport) if staff else [])


async def _wait_for_link(deployment: Deployment, own_port: int) -> None:
    assert deployment.login
    deadline = time.monotonic() + _LINK_SECONDS
    async with gridnet.open_factory(routers=f"127.0.0.1:{own_port}", methods="relay") as factory:
        while True:
            try:
                return await (await factory.connect(grid.node_of(deployment.site.name), grid.PORT)).aclose()
            except ConnectError as error:
                if b"administratively prohibited" in deployment.login.log():
                    raise DeployError(
                        "its SSH server forbids port forwarding, so its router can't be linked: "
                        "ask its administrator to set AllowTcpForwarding to 'local' for you"
                    ) from None
                if time.monotonic() > deadline:
                    raise DeployError(f"its router runs, but could not be linked: {error}") from None
            await trio.sleep(0.02)


def _wait_for_workers(deployment: Deployment, jobs: list[orders.JobReport]) -> None:
    """Each prints a line when it has joined its pool."""
    silent, errors = set(range(jobs[0].processes)), b""
    for answer in deployment.tell(orders.Follow(jobs[0].id)):
        if isinstance(answer, orders.JobReport):
            jobs[0] = answer
        elif isinstance(answer, orders.Output) and answer.data:
            if answer.stream == "err":
                errors = answer.data
            else:
                silent.discard(answer.rank)
            if not silent:
                return
    raise DeployError(f"its workers did not start: {last_words(errors + jobs[0].detail.encode(), 4)}")


def _start_own_station(grid: str) -> int:
    """Return its router's port."""
    if present := station.running():
        return present.port
    here = Deployment(site_of_host(LOCAL), grid, python=sys.executable, home=str(home_folder()))
    try:
        return here.ask(orders.Start(), orders.Started)[0].router_port
    except DeployError as error:
        raise DeployError(f"the router on this machine did not start: {error}") from None


def _stop_own_station_if_idle() -> None:
    if deployments():
        station.nudge()
    else:
        station.stop()
