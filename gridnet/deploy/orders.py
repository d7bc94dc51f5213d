"""What a site's agent is told on its standard input, and what it answers on its standard output."""

from typing import Literal

from msgspec import Struct

from gridnet.deploy.sites import Site

MARK = b"gridnet says: "  # starts each answer, to tell it from what login scripts print

State = Literal["queued", "running", "done", "failed", "cancelled"]


class JobReport(Struct, tag=True):
    id: str
    command: list[str]
    processes: int
    scheduler: str
    native_id: str
    state: State
    status: int | None = None  # the exit status, once it has ended
    detail: str = ""
    folder: str = ""  # where it runs
    has_files: bool = False
    outputs: tuple[str, ...] = ()  # what it was asked to leave there, and did
    missing: tuple[str, ...] = ()

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")


class Output(Struct, tag=True):
    """With no data, it only shows the agent whether anyone still listens."""

    rank: int = 0
    stream: Literal["out", "err"] = "out"
    data: bytes = b""


class Started(Struct, tag=True):
    router_port: int


class Start(Struct, tag=True):
    """Take the key and run a router, unless one runs. Answered with `Started`."""

    key: str = ""  # this machine has it already


class Submit(Struct, tag=True):
    """Answered with a `JobReport`. An empty `directory` is the job's own folder."""

    id: str
    command: list[str]
    processes: int
    directory: str
    outputs: list[str] = []
    environment: dict[str, str] = {}


class Staff(Struct, tag=True):
    """Keep the job of workers that the site's settings ask for, and no other. Answered with its report."""


class Follow(Struct, tag=True):
    """Answered with all `Output` from the start, and a `JobReport` at each change, until the end."""

    id: str


class Cancel(Struct, tag=True):
    """Answered with a `JobReport` once the job is gone."""

    id: str


class Remove(Struct, tag=True):
    """Cancel a job, and remove its folder. Answered with its report if it is kept."""

    id: str
    spare_leftovers: bool = False  # keep it if it wrote files that aren't among its outputs


class Pull(Struct, tag=True):
    """Copy from another site, through the grid."""

    site: str
    source: str
    destination: str


class ListJobs(Struct, tag=True):
    """Answered with a `JobReport` for each."""


class Stop(Struct, tag=True):
    """End all jobs, and the router. Answered with a `JobReport` for each job that was cancelled."""

    grid: str  # the key is removed if it has this fingerprint


Order = Start | Submit | Staff | Follow | Cancel | Remove | Pull | ListJobs | Stop
Answer = Started | JobReport | Output


class Letter(Struct):
    site: Site
    order: Order
