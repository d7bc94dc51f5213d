"""`gridnet up`, `down`, `run`, `job` and `cp`."""

import os
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from gridnet.cli.output import JsonOption, print_json
from gridnet.errors import GridnetError

if TYPE_CHECKING:
    from gridnet.deploy.deployment import Deployment
    from gridnet.deploy.orders import JobReport, Output
    from gridnet.deploy.starting import Outcome

PANEL, BATCH = "Deploying", "Instead of the site's settings"

app = typer.Typer()
job_app = typer.Typer(help="List, follow, cancel and remove jobs.", no_args_is_help=True)
app.add_typer(job_app, name="job", rich_help_panel=PANEL)

JobIds = Annotated[list[str], Argument(metavar="JOB", help="As 'gridnet job list' shows them.")]
To = Annotated[Path, Option(metavar="FOLDER", file_okay=False, help="Where the outputs go.")]


@app.command(rich_help_panel=PANEL)
def up(
    sites: Annotated[
        list[str] | None, Argument(metavar="SITE", help="ssh aliases, or a sites file like sites.toml.")
    ] = None,
    workers: Annotated[int | None, Option(help="Workers to keep on each.", rich_help_panel=BATCH)] = None,
    pool: Annotated[str | None, Option(help="The pool that they serve.", rich_help_panel=BATCH)] = None,
    wait: Annotated[bool, Option("--wait", help="Return only when all workers have joined.")] = False,
    json: JsonOption = False,
) -> None:
    """Join sites to this grid: install gridnet, deliver the key, and link a router. Repeating is harmless."""
    from gridnet.deploy import deployment, starting

    wanted = [
        each.with_settings("up", workers=workers, pool=pool) for each in deployment.sites_named(sites or [])
    ]
    if not wanted:
        raise GridnetError("no site is given: name ssh aliases, or a sites file")
    outcomes = starting.up(wanted, _say, wait=wait)
    for site, outcome in zip(wanted, outcomes, strict=True):
        if not json and not outcome.error:
            staff = (
                f", {_count(j.processes, 'worker')} for pool {site.pool} {j.state}" for j in outcome.jobs
            )
            print(f"{site.name}: up{''.join(staff)}")
    _conclude(outcomes, json)


@app.command(rich_help_panel=PANEL)
def down(
    sites: Annotated[list[str] | None, Argument(metavar="SITE", help="By default, all that are up.")] = None,
    forget: Annotated[bool, Option("--forget", help="Don't contact them: for sites that are gone.")] = False,
    json: JsonOption = False,
) -> None:
    """End all jobs, routers and logins that up and run have started."""
    from gridnet.deploy import deployment, starting

    known = deployment.deployments()
    names = deployment.names_of(sites) if sites else list(known)
    outcomes = starting.down(names, forget=forget)
    if not json:
        for outcome in outcomes:
            if not outcome.error:
                cancelled = f", {_count(len(outcome.jobs), 'job')} cancelled" if outcome.jobs else ""
                print(f"{outcome.site}: {'forgotten' if forget else 'down'}{cancelled}")
        if not known:
            print("no site is up")
    for outcome in outcomes:
        if outcome.error:
            outcome.error += (
                f"\n  Try again later. If it is gone for good: gridnet down --forget {outcome.site}"
            )
    _conclude(outcomes, json)
    if known and (strangers := [name for name in names if name not in known]):
        still = ", ".join(deployment.deployments()) or "none"
        print(f"not up: {', '.join(strangers)}; still up: {still}", file=sys.stderr)


@app.command(rich_help_panel=PANEL)
def run(
    site: Annotated[str, Argument(metavar="SITE", help="A site's name, an ssh alias, or 'local'.")],
    command: Annotated[list[str], Argument(metavar="-- COMMAND", help="It is run without a shell.")],
    processes: Annotated[int, Option("-n", min=1, max=100_000, help="How many copies to run.")] = 1,
    inputs: Annotated[
        list[str] | None, Option("--in", metavar="LOCATION", help="Copy this to the job's folder first.")
    ] = None,
    outputs: Annotated[
        list[str] | None, Option("--out", metavar="PATTERN", help="Fetch this when the job has succeeded.")
    ] = None,
    to: To = Path(),
    folder: Annotated[str, Option("--dir", metavar="FOLDER", help="Run here, not in a new folder.")] = "",
    env: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Set a variable.")] = None,
    detach: Annotated[bool, Option("--detach", help="Print the job's id, and leave it running.")] = False,
    scheduler: Annotated[str | None, Option(help="Such as local or slurm.", rich_help_panel=BATCH)] = None,
    queue: Annotated[str | None, Option(help="The queue, or partition.", rich_help_panel=BATCH)] = None,
    account: Annotated[str | None, Option(help="Whom to charge.", rich_help_panel=BATCH)] = None,
    time: Annotated[str | None, Option(help="The time limit, like 90m or 2h.", rich_help_panel=BATCH)] = None,
    cores: Annotated[int | None, Option(help="Cores for each process.", rich_help_panel=BATCH)] = None,
) -> None:
    """Run a command on a site, joined to the grid. Show its output, and end with its exit status."""
    from gridnet.deploy import jobs, orders, starting
    from gridnet.deploy.deployment import find_site

    if sys.argv[-len(command) :] != command:  # as in `run SITE head -n 3 file`
        raise GridnetError("an option follows the command: give run's own first, then --, then the command")
    usual = find_site(site)
    asked = usual.with_settings(
        "run", scheduler=scheduler, queue=queue, account=account, time=time, cores=cores
    )
    order = jobs.describe_job(asked, command, processes, folder, outputs or [], env or [])
    if detach and to != Path():
        raise GridnetError("with --detach, give --to to 'gridnet job follow', which fetches the outputs")
    deployment = starting.ready(usual, _say)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = jobs.submit(deployment, asked, order, inputs or [])
    if detach:
        print(order.id)
        return
    try:
        _follow(deployment, order.id, to, report)
    except typer.Exit:
        if not inputs and not folder and (unsent := [word for word in command if os.path.isfile(word)]):  # noqa: PTH113
            if not unsent[0].startswith("/"):
                _say(order.id, f"it started in an empty folder; to send {unsent[0]} along, use --in")
        raise
    except (KeyboardInterrupt, BrokenPipeError):
        _say(order.id, "cancelling")
        deployment.log_in()  # Ctrl-C also ends the ssh to a jump host
        deployment.ask(orders.Cancel(order.id), orders.JobReport)
        raise
    if deployment.ask(orders.Remove(order.id, spare_leftovers=True), orders.JobReport):
        _say(order.id, f"it left more files in {usual.name}:{report.folder}")


@job_app.command("list")
def list_jobs(
    sites: Annotated[list[str] | None, Argument(metavar="SITE", help="By default, all that are up.")] = None,
    json: JsonOption = False,
) -> None:
    """Show the jobs and their states."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from gridnet.deploy import deployment, orders
    from gridnet.logs import printable

    names = deployment.names_of(sites) if sites else deployment.deployments()
    reports = [job for name in names for job in _reach(name).ask(orders.ListJobs(), orders.JobReport)]
    if json or not reports:
        print_json(reports) if json else print("no jobs" if names else "no site is up")
        return
    table = Table(box=None, pad_edge=False)
    for heading in "job", "state", "processes", "scheduler", "command":
        table.add_column(heading, no_wrap=heading != "command", overflow="fold")
    for job in reports:
        state = f"{job.state} ({job.status})" if job.state == "failed" else job.state
        cells = job.id, state, str(job.processes), f"{job.scheduler} {job.native_id}", shlex.join(job.command)
        table.add_row(*(Text(printable(cell, 200)) for cell in cells))
    Console().print(table)


@job_app.command()
def follow(job: Annotated[str, Argument(metavar="JOB")], to: To = Path()) -> None:
    """Show a job's output from start to end, and fetch its outputs. Ctrl-C leaves it running."""
    _follow(_reach_job(job), job, to)


@job_app.command()
def cancel(jobs: JobIds) -> None:
    """End jobs. Their output and files stay."""
    from gridnet.deploy import orders

    for id in jobs:
        print(f"{id}: {_reach_job(id).ask(orders.Cancel(id), orders.JobReport)[0].state}")


@job_app.command()
def remove(jobs: JobIds) -> None:
    """End jobs, and delete their output and their own folders."""
    from gridnet.deploy import orders

    for id in jobs:
        _reach_job(id).ask(orders.Remove(id), orders.JobReport)


@app.command(rich_help_panel=PANEL)
def cp(
    sources: Annotated[list[str], Argument(metavar="SOURCE", help="A path, SITE:PATH, or a URL.")],
    destination: Annotated[str, Argument(metavar="DESTINATION")],
    verbose: Annotated[bool, Option("--verbose", "-v", help="Say which adaptors are tried.")] = False,
    recursive: Annotated[bool, Option("-r", "-R", hidden=True)] = False,  # a habit; folders need no option
) -> None:
    """Copy files and folders between this machine, sites, ssh hosts and the web, by whatever works."""
    from gridnet.deploy.copying.copy import copy

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    copy(sources, destination, lambda news: verbose and print(news, file=sys.stderr))


def _follow(deployment: "Deployment", id: str, to: Path, submitted: "JobReport | None" = None) -> None:
    """Return only if the job has succeeded, and its outputs are here."""
    from gridnet.deploy import jobs
    from gridnet.deploy.orders import Output

    states = set()

    def show(news: "JobReport | Output") -> None:
        if isinstance(news, Output):
            stream = sys.stdout if news.stream == "out" else sys.stderr
            stream.buffer.write(news.data)
            stream.buffer.flush()
        elif news.scheduler != "local" and news.state not in states and (not news.ended or news is submitted):
            states.add(news.state)
            _say(id, f"{news.state} as {news.scheduler} job {news.native_id}")

    try:
        if submitted:
            show(submitted)
        report = jobs.follow(deployment, id, show)
        if report.state == "done":
            jobs.fetch_outputs(deployment, report, to)
    except GridnetError as error:
        raise GridnetError(f"{error}\n  The job itself is untouched: gridnet job follow {id}") from None
    where = f"; its files are in {deployment.site.name}:{report.folder}" if report.has_files else ""
    if report.state != "done":
        _say(id, f"{': '.join(filter(None, [report.state, report.detail]))}{where}")
        raise typer.Exit(report.status or 1)
    if report.missing:
        raise GridnetError(f"{id} succeeded, but made no {', '.join(report.missing)}{where}")


def _reach(name: str) -> "Deployment":
    from gridnet.deploy import deployment, starting

    return starting.ready(deployment.find_site(name), _say)


def _reach_job(id: str) -> "Deployment":
    from gridnet.deploy.jobs import site_of_job

    return _reach(site_of_job(id))


def _conclude(outcomes: list["Outcome"], json: bool) -> None:
    if json:
        print_json(outcomes)
    failures = [each for each in outcomes if each.error]
    for each in failures:
        print(f"gridnet: {each.site}: {each.error}", file=sys.stderr)
    if failures:
        raise typer.Exit(1)


def _say(subject: str, news: str) -> None:
    sys.stderr.write(f"{subject}: {news}\n")  # in one piece, as sites come up side by side


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
