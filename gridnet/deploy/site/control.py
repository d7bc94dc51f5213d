"""What the agent does with a site's jobs as a whole."""

import os
import secrets
import shutil
import time
from datetime import timedelta
from pathlib import Path

from gridnet.deploy.errors import DeployError
from gridnet.deploy.orders import Remove, Submit
from gridnet.deploy.site import processes, schedulers
from gridnet.deploy.site.job import Job, folder_of, jobs_of, submit
from gridnet.deploy.sites import Site

_WORKERS = "workers"
_STATE_SECONDS = 10
_RELEASE_SECONDS = 90


def watch(jobs: list[Job], poll_every: float) -> None:
    """Have PSI/J keep the state of those in a batch system up to date, with one query for them all."""
    executors = {}
    for job in jobs:
        if (scheduler := job.ticket.scheduler) != "local":
            if scheduler not in executors:
                executors[scheduler] = schedulers.open_executor(scheduler, job.folder / "psij", poll_every)
            job.scheduled = schedulers.attach(executors[scheduler], job.ticket.native_id)


def look_up(jobs: list[Job]) -> None:
    """Ask the batch system about those that haven't said that they ended."""
    unsure = [job for job in jobs if not job.end()]
    watch(unsure, poll_every=0.5)
    deadline = time.monotonic() + _STATE_SECONDS
    for job in unsure:
        while job.scheduled and not schedulers.is_known(job.scheduled) and time.monotonic() < deadline:
            time.sleep(0.01)


def cancel(jobs: list[Job]) -> list[Job]:
    """Return those that hadn't ended, once no process or allocation of any is left."""
    look_up(jobs)
    live = [job for job in jobs if not job.end()]
    held = [job for job in jobs if not (job.folder / "released").exists()]
    watch([job for job in held if not job.scheduled], poll_every=0.5)
    for job in held:
        # One that has just ended is left a moment to say so, or the books would show it as cancelled.
        if job.scheduled and (job in live or not job.scheduled.wait(timedelta(seconds=3))):
            schedulers.cancel(job.scheduled)
        if job in live and not job.is_elsewhere:
            job.cancelled()
    processes.end_processes([job.folder for job in held if job.ticket.scheduler == "local"])
    deadline = time.monotonic() + _RELEASE_SECONDS
    for job in held:
        if job.scheduled and not job.scheduled.wait(timedelta(seconds=max(deadline - time.monotonic(), 0.1))):
            raise DeployError(
                f"{job.ticket.scheduler} still holds job {job.ticket.native_id}, {_RELEASE_SECONDS} s after "
                "it was cancelled: try again later"
            )
        if not job.is_elsewhere:
            (job.folder / "released").touch()
    for job in live:
        if job.is_elsewhere:
            raise DeployError(
                f"job {job.folder.name} runs on {job.ticket.host}, and this login reached another frontend: "
                f"end it there (process {job.ticket.native_id} and its children), and remove {job.folder}"
            )
    return live


def remove(order: Remove) -> Job | None:
    """Return the job if it has to be kept."""
    folder = folder_of(order.id)
    if (folder / "job.json").exists() or not folder.exists():  # otherwise it has only its inputs so far
        job = Job(order.id)
        if order.spare_leftovers and job.has_leftovers():
            return job
        cancel([job])
    for inner, _, _ in os.walk(folder):
        Path(inner).chmod(0o700)
    shutil.rmtree(folder)
    return None


def staff(site: Site) -> Job | None:
    """Keep the workers that run if they are what the site asks for, and otherwise replace them."""
    present = [job for job in jobs_of(site) if job.folder.name.startswith(f"{site.name}-{_WORKERS}_")]
    look_up(present)
    keep = next((job for job in present if job.ticket.site == site and not job.end()), None)
    cancel([job for job in present if job is not keep])
    if keep or not site.workers:
        return keep
    command = ["gridnet", "worker", f"--pool={site.pool}", "--workers=1"]
    id = f"{site.name}-{_WORKERS}_{secrets.token_hex(2)}"
    try:
        return start(site, Submit(id, command, site.workers, "~"))
    except DeployError:
        shutil.rmtree(folder_of(id), ignore_errors=True)
        raise


def start(site: Site, order: Submit) -> Job:
    """Submit a job. If it is `gridnet worker`, it gets the site's attributes; its own options prevail."""
    if order.command[:2] == ["gridnet", "worker"]:
        options = [f"--attribute={key}={value}" for key, value in site.attributes.items()]
        if order.processes > 1 or schedulers.scheduler_of(site) != "local":
            options.append("--workers=1")  # or each process would start one for every core in sight
        order.command[2:2] = options
    return submit(site, order)
