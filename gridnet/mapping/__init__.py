"""Tasks with cost models, mapped as whole groups onto measured workers and links."""

import gridnet.engine  # noqa: F401  (says what to install, if Dask is missing)
from gridnet.mapping.errors import MappingError
from gridnet.mapping.mapper import Group, Mapper
from gridnet.mapping.plan import Plan, Step
from gridnet.mapping.remote import Remote
from gridnet.mapping.task import Task, task

__all__ = ["Group", "Mapper", "MappingError", "Plan", "Remote", "Step", "Task", "task"]
