from gridnet.errors import GridnetError


class BagError(GridnetError):
    """A job, its file or its journal is unusable."""


class TaskError(GridnetError):
    """One task failed. `status` is the exit status of its step, if that is the reason."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @classmethod
    def of_step(cls, step: str, status: int) -> "TaskError":
        how = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
        return cls(how if step == "grid" else f"{how} in its {step} step", status)
