"""Bags of independent tasks: shell commands in a `Job`, or Python calls in an `Executor`."""

import gridnet.engine  # noqa: F401  (says what to install, if Dask is missing)
from gridnet.bag.errors import BagError, TaskError
from gridnet.bag.executor import Executor
from gridnet.bag.jobfile import load_inputs, load_job
from gridnet.bag.replication import Policy, Statistics
from gridnet.bag.run import Outcome, Run
from gridnet.bag.task import Job, Task, Template

__all__ = [
    "BagError",
    "Executor",
    "Job",
    "Outcome",
    "Policy",
    "Run",
    "Statistics",
    "Task",
    "TaskError",
    "Template",
    "load_inputs",
    "load_job",
]
