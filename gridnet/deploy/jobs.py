"""`gridnet run` and `gridnet job`, on this machine's side."""

import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePosixPath

from gridnet.deploy import orders
from gridnet.deploy.copying.copy import copy, shell_of
from gridnet.deploy.copying.shell import HERE, Offer
from gridnet.deploy.deployment import Deployment
from gridnet.deploy.errors import DeployError
from gridnet.deploy.orders import JobReport, Output, Submit
from gridnet.deploy.sites import Site


def describe_job(
    site: Site, command: list[str], processes: int, folder: str, outputs: list[str], variables: list[str]
) -> Submit:
    """Check what the user asks for, before anything is started."""
    environment = {}
    for text in variables:
        name, equals, value = text.partition("=")
        if not (equals and name.isascii() and name.isidentifier()):
            raise DeployError(f"{text!r} doesn't set a variable: write NAME=VALUE")
        environment[name] = value
    for pattern in map(PurePosixPath, outputs):
        if pattern.is_absolute() or ".." in pattern.parts:
            raise DeployError(f"the output {pattern} is outside the job's folder: fetch it with 'gridnet cp'")
    if folder and site.is_local:
        folder = str(Path(folder).expanduser().absolute())
    outputs = [str(PurePosixPath(each)) for each in outputs]
    return Submit(f"{site.name}-{secrets.token_hex(3)}", command, processes, folder, outputs, environment)


def site_of_job(id: str) -> str:
    if not (site := id.rpartition("-")[0]) or "/" in id:
        raise DeployError(f"{id!r} is not a job's id, which is like mycluster-3fa9c1: see 'gridnet job list'")
    return site


def submit(deployment: Deployment, site: Site, order: Submit, inputs: Sequence[str]) -> JobReport:
    """Stage the inputs, and start the job with the batch settings of `site`. A failure leaves nothing."""
    try:
        if inputs:
            folder = order.directory or f"{deployment.home}/jobs/{order.id}/work"
            copy(inputs, f"{site.name}:{folder}/")
        with ThreadPoolExecutor() as thread:  # Ctrl-C waits for the answer: a job half submitted is lost
            return thread.submit(deployment.ask, order, JobReport, site).result()[0]
    except BaseException:
        with suppress(DeployError):
            deployment.ask(orders.Remove(order.id), JobReport)
        raise


def follow(deployment: Deployment, id: str, show: Callable[[JobReport | Output], None]) -> JobReport:
    """Show all output from the start, and each change of state. Return the last report."""
    for answer in deployment.tell(orders.Follow(id)):
        if isinstance(answer, JobReport):
            show(report := answer)
        elif isinstance(answer, Output) and answer.data:
            show(answer)
    return report


def fetch_outputs(deployment: Deployment, report: JobReport, folder: Path) -> None:
    for name in map(PurePosixPath, report.outputs):
        if name.is_absolute() or ".." in name.parts:
            raise DeployError(f"the site names an output outside the job's folder: {str(name)!r:.200}")
    if report.outputs:
        HERE.take(Offer(shell_of(deployment), report.folder, report.outputs), f"{folder}/")
