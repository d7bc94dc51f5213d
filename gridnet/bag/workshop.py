"""The worker's side of a bag: its scratch folder, its mirrored files, and the sandbox where tasks run."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar, cast

from distributed import WorkerPlugin, get_worker

from gridnet.bag import files
from gridnet.bag.errors import TaskError
from gridnet.bag.files import File
from gridnet.engine.sandbox import Sandbox, open_sandbox
from gridnet.engine.warden import remove_folder

T = TypeVar("T")


@dataclass(frozen=True)
class Order:
    script: str
    variables: dict[str, str]
    put: list[File]
    mirrored: dict[str, str]  # for each name in the scratch folder, the path at home
    get: list[str] | None  # None: every file that it makes or changes
    timeout: float | None


@dataclass(frozen=True)
class Receipt:
    """The files stay on the worker until its next task."""

    error: TaskError | None
    printed: list[File]
    outputs: dict[str, list[File]]  # for each name in the order's `get`, or else all under "."


@dataclass(frozen=True)
class Delivery:
    path: str  # at home
    files: list[File]
    holder: str | None  # the address of the worker that has them, or None for home
    same_host: bool


class Workshop(WorkerPlugin):
    name = "workshop"

    def __init__(self, folder: Path, sandbox: Sandbox) -> None:
        self.folder = folder
        self.sandbox = sandbox
        self._mirrors: dict[str, list[File]] = {}
        self._running: asyncio.Future[Any] | None = None

    def setup(self, worker: Any) -> None:
        self._worker = worker
        worker.handlers["read_block"] = files.read_block

    def transition(self, *args: object, **details: object) -> None:
        """Dask lets a cancelled task run to its end. We don't."""
        if self._running and any(task.state == "cancelled" for task in self._worker.state.executing):
            self._running.cancel()

    async def run_killably(self, work: Coroutine[Any, Any, T]) -> T | None:
        self._running = running = asyncio.ensure_future(work)
        self.transition()  # it may be cancelled already
        try:
            await asyncio.wait([running])
        finally:
            self._running = None
            running.cancel()
        return None if running.cancelled() else running.result()

    async def run_order(self, order: Order) -> Receipt:
        bench = self.folder / "task"
        await asyncio.to_thread(remove_folder, bench)
        top = bench / "scratch"
        scratch = await self._furnish(top, order)
        before = _regular_files(top) if order.get is None else set()
        streams = [bench / "stdout", bench / "stderr"]
        error, found = None, {}
        try:
            async with asyncio.timeout(order.timeout):
                if status := await self.sandbox.run_shell(order.script, order.variables, scratch, *streams):
                    raise TaskError.of_step("grid", status)
            self._check_mirrors(order)
            if order.get is None:
                found = {".": sorted(_regular_files(top) - before, key=lambda file: file.name)}
            else:
                found = {name: _output(name, scratch) for name in order.get}
        except TimeoutError:
            error = TaskError(f"killed after its timeout of {order.timeout:g} s")
        except TaskError as failure:
            error = failure
        printed = [
            file for path in streams if path.exists() for file in files.walk(path.name, path) if file.size
        ]
        room = files.INLINE // max(1, len(found))
        outputs = {name: files.with_content(each, room) for name, each in found.items()}
        return Receipt(error, files.with_content(printed), outputs)

    async def keep_copy(self, delivery: Delivery) -> list[File]:
        root = Path(tempfile.mkdtemp(prefix="mirror-", dir=self.folder), "copy")
        missing = delivery.files
        if delivery.same_host:
            with suppress(OSError):  # containers on one host may not share their disks
                _link(missing, root)
                missing = []
        source = self._worker.rpc(delivery.holder) if delivery.holder else self._worker.scheduler
        await files.copy_all([(file, root / file.name) for file in missing], source.read_block)
        for file in missing:
            if not file.is_folder:
                (root / file.name).chmod(file.mode & 0o555)
        self._mirrors[delivery.path] = list(files.walk(".", root))
        return self._mirrors[delivery.path]

    async def _furnish(self, top: Path, order: Order) -> Path:
        """Make the scratch folder. A name may start with "..", and must still fall inside `top`."""
        names = [*(file.name for file in order.put), *order.mirrored, *(order.get or [])]
        depth = max((PurePosixPath(name).parts.count("..") for name in names), default=0)
        scratch = top.joinpath(*["work"] * depth)
        for folder in [scratch, *{(scratch / name).parent for name in names}]:
            folder.mkdir(parents=True, exist_ok=True)
        for name, path in order.mirrored.items():
            _link(self._mirrors[path], scratch / name)
        await files.copy_all(
            [(file, scratch / file.name) for file in order.put], self._worker.scheduler.read_block
        )
        return scratch

    def _check_mirrors(self, order: Order) -> None:
        """Permissions don't stop root, or a task that changes them."""
        for name, path in order.mirrored.items():
            now = (each for file in self._mirrors[path] for each in files.walk(".", Path(file.path)))
            if files.stamp(now) != files.stamp(self._mirrors[path]):
                raise TaskError(f"a task changed the mirrored {name}, which tasks share: put it instead")


@asynccontextmanager
async def open_workshop(for_functions: bool = False) -> AsyncIterator[Workshop]:
    folder = Path(tempfile.mkdtemp(prefix="gridnet-bag-"))
    async with open_sandbox(folder, for_functions) as sandbox:
        yield Workshop(folder, sandbox)


async def run_command(order: Order) -> Receipt | None:
    return await _workshop().run_killably(_workshop().run_order(order))


async def run_function(pickled: bytes) -> bytes | None:
    return await _workshop().run_killably(_workshop().sandbox.call(pickled))


async def keep_copy(delivery: Delivery) -> list[File] | None:
    return await _workshop().run_killably(_workshop().keep_copy(delivery))


def _workshop() -> Workshop:
    return cast(Workshop, get_worker().plugins[Workshop.name])


def _link(originals: list[File], root: Path) -> None:
    """Hard links, so that a mirrored script finds what is mirrored beside it."""
    for file in originals:
        target = root / file.name
        (target if file.is_folder else target.parent).mkdir(parents=True, exist_ok=True)
        if not file.is_folder:
            target.unlink(missing_ok=True)
            target.hardlink_to(file.path)


def _output(name: str, scratch: Path) -> list[File]:
    if not (scratch / name).exists():
        present = ", ".join(sorted(path.name for path in scratch.iterdir())[:10]) or "nothing"
        raise TaskError(f"there is no {name} to get: its scratch folder holds {present}")
    return list(files.walk(".", scratch / name))


def _regular_files(top: Path) -> set[File]:
    """A link to elsewhere is nothing that the task made."""
    paths = (Path(parent, name) for parent, _, names in os.walk(top) for name in names)
    own = (path for path in paths if not path.is_symlink())
    return {file for path in own for file in files.walk(str(path.relative_to(top)), path)}
