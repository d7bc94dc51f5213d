"""Carries out one order on a site, and exits. It comes on standard input, since it may hold the key."""

import os
import sys
import tempfile
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
import psutil

from gridnet.deploy import orders
from gridnet.deploy.errors import DeployError
from gridnet.deploy.site import station
from gridnet.deploy.site.resident import become_station
from gridnet.deploy.sites import Site
from gridnet.errors import GridnetError
from gridnet.keys import load_keys
from gridnet.settings import home_folder

_POLL_EVERY = 5  # batch systems are shared, and a job that ends by itself says so at once


def obey(site: Site, order: orders.Order) -> Generator[orders.Answer, None, None]:
    match order:
        case orders.Start():
            _start(site, order)
        case orders.Pull():
            yield from _pull(order)
        case _:
            yield from _manage_jobs(site, order)


def _start(site: Site, order: orders.Start) -> None:
    if not site.is_local:
        _take_key(order.key)
    if present := station.running():
        _answer(orders.Started(present.port))
    else:
        station.stop()  # one with an earlier key
        become_station("" if site.is_local else site.name, lambda port: _answer(orders.Started(port)))


def _manage_jobs(site: Site, order: orders.Order) -> Iterator[orders.Answer]:
    # PSI/J takes a while to load, and `up` is quicker without.
    from gridnet.deploy.site import control
    from gridnet.deploy.site.following import follow
    from gridnet.deploy.site.job import Job, jobs_of

    match order:
        case orders.Submit():
            yield control.start(site, order).report()
        case orders.Staff():
            if workers := control.staff(site):
                yield workers.report()
        case orders.Follow():
            control.watch([job := Job(order.id)], _POLL_EVERY)
            yield from follow(job)
        case orders.Cancel():
            control.cancel([job := Job(order.id)])
            yield job.report()
        case orders.Remove():
            if kept := control.remove(order):
                yield kept.report()
        case orders.ListJobs():
            control.look_up(jobs := jobs_of(site))
            yield from (job.report() for job in jobs)
        case orders.Stop():
            yield from (job.report() for job in control.cancel(jobs_of(site)))
            if not site.is_local:
                station.stop(everywhere=True)
                with suppress(GridnetError):
                    if load_keys(home_folder(), joining=True).fingerprint == order.grid:
                        (home_folder() / "key").unlink()


def _pull(order: orders.Pull) -> Iterator[orders.Answer]:
    from gridnet.deploy.copying.copy import copy

    os.chdir(Path.home())
    source = f"gridnet://{order.site}{'' if order.source.startswith('/') else '/~/'}{quote(order.source)}"
    with ThreadPoolExecutor() as thread:
        copying = thread.submit(copy, [source], f"local:{order.destination}")
        try:
            while wait([copying], 0.5).not_done:
                yield orders.Output()
        except GeneratorExit:  # nobody listens any more: end the tar that unpacks
            for child in psutil.Process().children(recursive=True):
                child.terminate()
            raise
        copying.result()


def _take_key(key: str) -> None:
    file = home_folder() / "key"
    for folder in file.parents[1], file.parent:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not file.exists():
        with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=".key-") as draft:
            print(key, file=draft, flush=True)
            os.link(draft.name, file)  # which never overwrites
    if file.read_bytes().strip() != key.encode():
        raise DeployError(f"{file} holds another key, and keys are never overwritten: move it away")


def _answer(answer: orders.Answer) -> None:
    sys.stdout.buffer.write(orders.MARK + msgspec.json.encode(answer) + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    letter = msgspec.json.decode(sys.stdin.buffer.read(), type=orders.Letter)
    site = letter.site
    if not site.is_local:  # what the user's profile sets there is about some other grid
        for name in [name for name in os.environ if name.startswith("GRIDNET_") and name != "GRIDNET_HOME"]:
            del os.environ[name]
    if site.tcp_ports:
        os.environ["GRIDNET_TCP_PORTS"] = site.tcp_ports
    try:
        with closing(obey(site, letter.order)) as answers:
            for answer in answers:
                _answer(answer)
    except (GridnetError, OSError, UnicodeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
