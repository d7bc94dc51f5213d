"""A job is a folder in the site's home, so nothing has to stay running to look after it.

job.json    what was asked, and the scheduler's id      script    what each process runs
ranks/      N.out, N.err and at the end N.status        work/     where files are staged
end.json    how it ended, if its processes couldn't say
"""

import glob
import os
import shlex
import socket
import sys
from pathlib import Path
from typing import Literal

import psij
from msgspec import Struct

from gridnet.deploy import stored
from gridnet.deploy.errors import DeployError, last_words
from gridnet.deploy.orders import JobReport, State, Submit
from gridnet.deploy.site import processes, schedulers
from gridnet.deploy.sites import Site
from gridnet.settings import home_folder

_START = (
    'cd "$1" && shift || exit; command -v -- "$1" >/dev/null && exec "$@"; '
    "printf '%s\\n' \"gridnet: there is no program '$1' on $(hostname). Send files along with --in; \""
    "\"for a shell command, write -- sh -c '...'\" >&2; exit 127"
)


class Ticket(Struct):
    site: Site
    order: Submit
    scheduler: str
    host: str
    native_id: str
    version: Literal[1] = 1


class End(Struct):
    state: State
    status: int
    detail: str = ""


class Job:
    def __init__(self, id: str) -> None:
        self.folder = folder_of(id)
        ticket = stored.load(self.folder / "job.json", Ticket)
        if ticket is None:
            raise DeployError(f"there is no job {id}: see 'gridnet job list'")
        self.ticket = ticket
        self.scheduled: psij.Job | None = None  # how the batch system sees it, once someone asks

    @property
    def is_elsewhere(self) -> bool:
        """Whether it runs, with no batch system, on another of the site's frontends."""
        return self.ticket.scheduler == "local" and self.ticket.host != socket.gethostname()

    def cancelled(self) -> None:
        stored.save(self.folder / "end.json", End("cancelled", 130))

    def report(self) -> JobReport:
        ticket, order = self.ticket, self.ticket.order
        report = JobReport(
            order.id, order.command, order.processes, ticket.scheduler, ticket.native_id, "queued"
        )
        report.folder = str(work := _directory(order))
        if end := self.end():
            report.state, report.status, report.detail = end.state, end.status, end.detail
            report.has_files = not order.directory and work.is_dir() and any(work.iterdir())
            found = {each: sorted(glob.glob(each, root_dir=work)) for each in order.outputs}  # noqa: PTH207
            report.outputs = tuple(dict.fromkeys(name for names in found.values() for name in names))
            report.missing = tuple(each for each, names in found.items() if not names)
        elif ticket.scheduler == "local" or any((self.folder / "ranks").iterdir()):
            report.state = "running"
        return report

    def has_leftovers(self) -> bool:
        """Whether it has written files in its own folder that aren't among its outputs."""
        work, began = self.folder / "work", (self.folder / "script").stat().st_mtime_ns
        outputs = {work / name for name in self.report().outputs}
        return any(
            file.is_file()
            and file.stat().st_ctime_ns >= began
            and file.parent.name != "__pycache__"
            and outputs.isdisjoint([file, *file.parents])
            for file in work.rglob("*")
        )

    def end(self) -> End | None:
        abandoned = self._abandoned()  # first, since by then all that will ever be written has been
        if end := stored.load(self.folder / "end.json", End):
            return end
        files = sorted((self.folder / "ranks").glob("*.status"), key=lambda file: int(file.stem))
        if len(files) == self.ticket.order.processes:
            for file in files:
                if status := int(file.read_text()):
                    who = f"process {file.stem}" if len(files) > 1 else "it"
                    return End("failed", status, f"{who} ended with status {status}")
            return End("done", 0)
        return abandoned

    def _abandoned(self) -> End | None:
        if self.ticket.scheduler == "local":
            if self.is_elsewhere or processes.job_of(int(self.ticket.native_id)) == str(self.folder):
                return None
            return End("failed", 1, "its processes were killed")
        if not self.scheduled or not self.scheduled.status.final:
            return None
        if self.scheduled.status.state == psij.JobState.CANCELED:
            return End("cancelled", 130, f"by {self.ticket.scheduler}")
        causes = [self.scheduled.status.message or f"{self.ticket.scheduler} ended it"]
        if (log := self.folder / "launcher.err").exists() and log.stat().st_size:
            causes.append(last_words(log.read_bytes(), 3))
        elif not any((self.folder / "ranks").iterdir()):
            causes.append(f"no process started: do the compute nodes see {self.folder}?")
        return End("failed", 1, "; ".join(causes))


def folder_of(id: str) -> Path:
    return home_folder() / "jobs" / id


def jobs_of(site: Site) -> list[Job]:
    """Oldest first."""
    files = sorted((home_folder() / "jobs").glob("*/job.json"), key=lambda file: file.stat().st_mtime)
    return [job for file in files if (job := Job(file.parent.name)).ticket.site.name == site.name]


def submit(site: Site, order: Submit) -> Job:
    folder, scheduler = folder_of(order.id), schedulers.scheduler_of(site)
    directory = _directory(order)
    if order.directory and scheduler == "local" and not directory.is_dir():
        raise DeployError(f"there is no folder {directory} to run in")
    for each in "ranks", "work":
        (folder / each).mkdir(parents=True, exist_ok=True)
    script = folder / "script"
    rank = "$1" if scheduler == "local" else schedulers.RANKS[schedulers.launcher_of(site, order.processes)]
    script.write_text(_script(site, order, rank, folder, directory))
    if scheduler == "local":
        native_id = str(processes.launch(script, order.processes))
    else:
        native_id = schedulers.submit(site, f"gridnet-{order.id}", script, order.processes, folder / "psij")
    stored.save(folder / "job.json", Ticket(site, order, scheduler, socket.gethostname(), native_id))
    return Job(order.id)


def _directory(order: Submit) -> Path:
    if order.directory:
        return Path.home() / os.path.expanduser(order.directory)  # noqa: PTH111 (which never raises)
    return folder_of(order.id) / "work"


def _script(site: Site, order: Submit, rank: str, folder: Path, directory: Path) -> str:
    variables = {
        "GRIDNET_HOME": str(home_folder()),
        "GRIDNET_SITE": site.name,
        "GRIDNET_JOB": order.id,
        "GRIDNET_SIZE": str(order.processes),
        processes.MARKER: str(folder),
    }
    if site.tcp_ports:
        variables["GRIDNET_TCP_PORTS"] = site.tcp_ports
    lines = [
        f"export GRIDNET_RANK={rank}",
        f'files={shlex.quote(str(folder / "ranks"))}/"$GRIDNET_RANK"',
        'exec >>"$files.out" 2>>"$files.err"',
        f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"',
        "(",  # the user's variables, such as PATH, are for the command and not for this script
        *(f"export {name}={shlex.quote(value)}" for name, value in (variables | order.environment).items()),
        shlex.join(["exec", "/bin/sh", "-c", _START, "gridnet", str(directory), *order.command]),
        ")",
        "status=$?",
        'echo $status >"$files.draft" && mv "$files.draft" "$files.status"',
        "exit $status",
    ]
    return "\n".join(lines) + "\n"
