"""Starting a job's processes on this host, finding them, and seeing them go."""

import os
import subprocess
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

from gridnet.deploy.errors import DeployError

MARKER = "GRIDNET_JOB_FOLDER"  # in their environment, so those that left their parents are found as well
GOODBYE = 5.0
MAX_ON_ONE_HOST = 1024


def launch(script: Path, count: int) -> int:
    """Run copies of a job's script on this host, each given its rank. Return their parent's pid."""
    if count > MAX_ON_ONE_HOST:
        raise DeployError(
            f"without a batch system, a job has at most {MAX_ON_ONE_HOST} processes, not {count}"
        )
    copies = 'i=0; while [ $i -lt $2 ]; do sh "$1" $i & i=$((i + 1)); done; wait'
    nothing = subprocess.DEVNULL
    return subprocess.Popen(
        ["sh", "-c", copies, "gridnet", script, str(count)],
        env=os.environ | {MARKER: str(script.parent)},
        stdin=nothing,
        stdout=nothing,
        stderr=nothing,
        start_new_session=True,
    ).pid


def job_of(pid: int) -> str | None:
    try:
        return psutil.Process(pid).environ().get(MARKER)
    except psutil.Error:
        return None


def end_processes(jobs: Collection[Path]) -> None:
    folders = set(map(str, jobs))
    while found := [each for each in psutil.process_iter() if job_of(each.pid) in folders]:
        for process in list(found):
            with suppress(psutil.Error):  # which may have cleared their environment
                found += process.children(recursive=True)
        for process in set(found):
            with suppress(psutil.Error):
                process.terminate()
        wait_until_gone(found)


def wait_until_gone(processes: list[psutil.Process]) -> None:
    """Those that take longer than `GOODBYE` are killed."""
    deadline = time.monotonic() + GOODBYE
    while processes := list(filter(_is_alive, processes)):
        if time.monotonic() > deadline:
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
        if time.monotonic() > deadline + GOODBYE:
            raise TimeoutError(
                f"process {processes[0].pid} can't be killed: it may be stuck on a file system"
            )
        time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
