"""Starting, watching and cancelling jobs through PSI/J."""

import re
import shutil
import subprocess
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path
from typing import IO

import psij
from psij.executors.batch.batch_scheduler_executor import BatchSchedulerExecutorConfig
from psij.executors.batch.slurm import SlurmJobExecutor

from gridnet.deploy.errors import DeployError, last_words
from gridnet.deploy.sites import Site

_TELLTALES = {"sbatch": "slurm", "bsub": "lsf", "pbsnodes": "pbs"}
# Each launcher numbers its processes in its own way.
RANKS = {
    "multiple": "$((_PSI_J_PROCESS_INDEX_ - 1))",
    "srun": "$SLURM_PROCID",
    "mpirun": "${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$PMIX_RANK}}",
    "aprun": "$ALPS_APP_PE",
    "jsrun": "$JSM_NAMESPACE_RANK",
}


class _Slurm(SlurmJobExecutor):
    """PSI/J's can read no job's state while any of the user's has a state or reason that it doesn't know."""

    _NAME_ = "slurm"

    def generate_submit_script(self, job: psij.Job, context: dict[str, object], submit_file: IO[str]) -> None:
        assert job.spec
        if job.spec.attributes.get_custom_attribute("slurm.ntasks"):
            job.spec.resources = None  # or it would ask for them all on one node
        super().generate_submit_script(job, context, submit_file)

    def get_status_command(self, native_ids: Collection[str]) -> list[str]:
        return ["squeue", "--me", "--states=all", "--format=%i %t %T"]

    def _get_state(self, state: str) -> psij.JobState:
        return self._STATE_MAP.get(state, psij.JobState.ACTIVE)

    def _get_message(self, reason: str) -> str:
        return f"Slurm says {reason}"


def scheduler_of(site: Site) -> str:
    if site.scheduler != "auto":
        return site.scheduler
    return next((name for command, name in _TELLTALES.items() if shutil.which(command)), "local")


def launcher_of(site: Site, processes: int) -> str:
    usual = "srun" if scheduler_of(site) == "slurm" else "mpirun" if processes > 1 else "multiple"
    return site.launcher or usual


def open_executor(scheduler: str, folder: Path, poll_every: float = 5) -> psij.JobExecutor:
    """PSI/J keeps its scripts in `folder`. A scheduler that doesn't answer says nothing about the jobs."""
    config = BatchSchedulerExecutorConfig(
        work_directory=folder,
        queue_polling_interval=poll_every,  # type: ignore[arg-type]
        initial_queue_polling_delay=0.05,  # type: ignore[arg-type]
        queue_polling_error_threshold=10**9,
        keep_files=True,  # or only the first to ask would learn how a job ended
    )
    if scheduler == "slurm":
        return _Slurm(config=config)  # type: ignore[arg-type]
    return psij.JobExecutor.get_instance(scheduler, config=config)


def submit(site: Site, name: str, script: Path, processes: int, folder: Path) -> str:
    """Run `processes` copies of an sh script, and return the scheduler's own id for the job."""
    scheduler = scheduler_of(site)
    if not re.fullmatch(r"[\w@%+=:,./-]+", str(folder)):  # its launch scripts don't quote their own path
        raise DeployError(f"PSI/J can't work in {folder}: give the site a 'folder' with no spaces or quotes")
    options: dict[str, object] = dict(site.options)
    try:
        resources = psij.ResourceSpecV1(
            process_count=processes,
            processes_per_node=min(site.per_node, processes) if site.per_node else None,
            cpu_cores_per_process=site.cores,
        )
        if scheduler == "slurm" and not site.per_node:  # Slurm can place them itself
            options = {"ntasks": processes, "cpus-per-task": site.cores or 1} | options
        family = scheduler.partition("_")[0]
        attributes = psij.JobAttributes(
            queue_name=site.queue,
            account=site.account,
            reservation_id=site.reservation,
            custom_attributes={f"{family}.{key}": value for key, value in options.items()},
        )
        # PSI/J's default is ten minutes; None leaves it to the queue.
        attributes.duration = timedelta(seconds=site.time) if site.time else None  # type: ignore[assignment]
        spec = psij.JobSpec(
            "/bin/sh",
            [str(script)],
            name=name,
            stderr_path=script.with_name("launcher.err"),
            resources=resources,
            attributes=attributes,
            launcher=launcher_of(site, processes),
        )
        job = psij.Job(spec)
        open_executor(scheduler, folder).submit(job)
    except (psij.SubmitException, psij.InvalidJobException) as error:
        raise DeployError(f"{scheduler} refused the job: {last_words(str(error.message).encode())}") from None
    except FileNotFoundError as error:
        raise DeployError(
            f"there is no {error.filename} there: correct the site's 'scheduler', or load it in 'setup'"
        ) from None
    return str(job.native_id)


def attach(executor: psij.JobExecutor, native_id: str) -> psij.Job:
    job = psij.Job()
    job.spec = psij.JobSpec()
    executor.attach(job, native_id)
    return job


def cancel(job: psij.Job) -> None:
    try:
        job.cancel()
    except (psij.SubmitException, subprocess.SubprocessError) as error:
        raise DeployError(f"can't cancel job {job.native_id}: {getattr(error, 'message', error)}") from None


def is_known(job: psij.Job) -> bool:
    """Whether the scheduler has answered since the job was attached."""
    return job.status.state != psij.JobState.NEW
