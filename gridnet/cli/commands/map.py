import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gridnet.cli.output import JsonOption

app = typer.Typer()

INPUTS, INPUT_FILES = ":::", "::::"


class _WithInputs(TyperCommand):
    """What follows ::: is never parsed, so an input may look like an option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = next((place for place, word in enumerate(args) if word in (INPUTS, INPUT_FILES)), len(args))
        ctx.meta["inputs"] = args[end:]
        options = {name for parameter in self.get_params(ctx) for name in parameter.opts if name[:2] == "--"}
        for word in args[end + 1 :]:
            if word in (INPUTS, INPUT_FILES):
                ctx.fail("a command takes one list of inputs: write several as [[task]] tables in a job file")
            if word.partition("=")[0] in options:
                ctx.fail(f"options go before {args[end]}, and {word} came after it")
        return super().parse_args(ctx, args[:end])


def _each_task(description: str, metavar: str | None = None) -> Any:
    return typer.Option(help=description, metavar=metavar, show_default=False, rich_help_panel="Each task")


@app.command(
    "map",
    cls=_WithInputs,
    context_settings={"ignore_unknown_options": True},
    rich_help_panel="Running a grid",
)
def map_command(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="'COMMAND {}' ::: INPUT…", help="Or :::: FILE, or lines on standard input."),
    ] = None,
    job: Annotated[Path | None, typer.Option(help="Run a job file instead of a command.")] = None,
    pool: Annotated[
        str | None, typer.Option(show_default="this machine", help="Whose workers to use.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            "--workers", "-j", min=0, show_default="one per core, or none with a pool", help="Local workers."
        ),
    ] = None,
    put: Annotated[
        list[str] | None, _each_task("Copy a file or folder to its scratch folder.", "PATH")
    ] = None,
    mirror: Annotated[
        list[str] | None, _each_task("The same, read-only and sent once per site.", "PATH")
    ] = None,
    get: Annotated[list[str] | None, _each_task("Fetch a file or folder afterwards.", "PATH")] = None,
    init: Annotated[str | None, _each_task("Run this here before it.", "COMMAND")] = None,
    final: Annotated[str | None, _each_task("Run this here after it.", "COMMAND")] = None,
    requires: Annotated[
        list[str] | None, _each_task("An attribute that its worker must have.", "KEY[=VALUE]")
    ] = None,
    repeatable: Annotated[
        bool, typer.Option("--repeatable", help="Copies of it may run at once.", rich_help_panel="Each task")
    ] = False,
    timeout: Annotated[float | None, _each_task("Kill it after this long.", "SECONDS")] = None,
    replicas: Annotated[int, typer.Option(min=1, help="The most copies of a repeatable task.")] = 3,
    restarts: Annotated[int, typer.Option(min=0, help="How often a task may lose its worker.")] = 2,
    max_load: Annotated[float, typer.Option(min=0, help="The load per core that makes a host busy.")] = 0.9,
    journal: Annotated[Path | None, typer.Option(help="Keep the journal in this folder, for good.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Forget what an earlier run did.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Keep it, though files have changed.")] = False,
    null: Annotated[bool, typer.Option("--null", "-0", help="NULs separate the inputs, not lines.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="No progress bar or summary.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a command for each input, here or on a pool's workers. A killed run resumes when run again.

    {} is the input, {.} drops its extension, {/} its folder, and {/.} both. {#} is the task's number.

    Exits with 3 if some tasks failed, and 4 if all did.
    """
    from gridnet.bag import Job, Policy, Run, Template, load_job
    from gridnet.bag.shell import with_placeholder
    from gridnet.bag.terminal import Terminal

    given: dict[str, Any] = {
        "put": put, "mirror": mirror, "get": get, "init": init, "final": final,
        "requires": requires, "repeatable": repeatable or None, "timeout": timeout,
    }  # fmt: skip
    settings = {key: value for key, value in given.items() if value is not None}
    if fresh and resume:
        context.fail("--fresh and --resume contradict each other: choose one")
    if job:
        if words or context.meta["inputs"] or settings:
            context.fail("with --job, commands, inputs and the settings of tasks belong in the job file")
        tasks = load_job(job)
    else:
        command = with_placeholder(_command(context, words or []), str([*settings.values()]))
        tasks = Job(Template(command, [*_inputs(context, null)], **settings))
    policy = Policy(replicas, restarts, max_load)
    with Run(tasks, pool, workers=workers, policy=policy, journal=journal, fresh=fresh, resume=resume) as run:
        terminal = Terminal(run, quiet, relay=not as_json)
        status = terminal.follow()
        if as_json:
            print(json.dumps(terminal.report(), indent=2))  # json, as inputs need not be UTF-8
    raise typer.Exit(status)


def _command(context: typer.Context, words: list[str]) -> str:
    if words and words[0].startswith("-"):
        context.fail(f"there is no option {words[0]}")
    if len(words) > 1:
        context.fail(
            f"{words[1]!r} is not an option: put the whole command in quotes, and ::: before the inputs"
        )
    if not words:
        context.fail("give a command, as in: gridnet map 'wc -l {}' ::: a.txt b.txt")
    if words[0].endswith(".toml") and Path(words[0]).is_file() and not context.meta["inputs"]:
        context.fail(f"to run a job file, write --job {words[0]}")
    return words[0]


def _inputs(context: typer.Context, null: bool) -> list[str]:
    from gridnet.bag import load_inputs

    if not context.meta["inputs"] and sys.stdin.isatty():
        context.fail("there are no inputs: add ::: INPUT… or :::: FILE, or pipe them in")
    separator, *words = context.meta["inputs"] or [INPUT_FILES, "-"]
    return words if separator == INPUTS else [text for file in words for text in load_inputs(file, null)]
