"""Files between home and the workers. Small ones ride inside Dask's messages, and others follow in blocks."""

import asyncio
import hashlib
import os
import posixpath
import stat
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gridnet.bag.errors import TaskError
from gridnet.engine.servers import as_frame

BLOCK = 4 * 2**20
INLINE = 256 * 2**10  # in all, for one message
LANES = 8  # files, or blocks of one file, that are under way at once

Reader = Callable[..., Awaitable[bytes]]  # `read_block` of another Dask server


@dataclass(frozen=True)
class File:
    """A regular file or an empty folder."""

    name: str  # in the scratch folder
    path: str  # where it is now
    mode: int
    size: int
    modified: int
    content: bytes | None = None

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


def walk(name: str, path: Path, above: tuple[tuple[int, int], ...] = ()) -> Iterator[File]:
    """A file, or everything in a folder. Links are followed, unless they are broken or lead in a circle."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        if (identity := (status.st_dev, status.st_ino)) in above:
            return
        children = [child for child in sorted(path.iterdir()) if child.exists()]
        for child in children:
            yield from walk(posixpath.normpath(f"{name}/{child.name}"), child, (*above, identity))
        if children:
            return
    elif not stat.S_ISREG(status.st_mode):
        return
    yield File(name, str(path), status.st_mode, status.st_size, status.st_mtime_ns)


def stamp(files: Iterable[File]) -> str:
    """Changes when any of the files does. It takes no account of what they are called in a task."""
    facts = [[file.size, file.modified] for file in files if not file.is_folder]
    return hashlib.sha256(str(facts).encode()).hexdigest()[:16]


def with_content(files: Iterable[File], room: int = INLINE) -> list[File]:
    """The first `room` bytes' worth come with their content."""
    packed = []
    for file in files:
        if file.size <= room and not file.is_folder:
            room -= file.size
            file = replace(file, content=Path(file.path).read_bytes() if file.size else b"")
        packed.append(file)
    return packed


async def read_block(path: bytes, offset: int) -> object:
    """A handler of the scheduler and of each worker."""

    def read() -> bytes:
        with Path(os.fsdecode(path)).open("rb") as file:
            file.seek(offset)
            return file.read(BLOCK)

    return as_frame(await asyncio.to_thread(read))


async def copy_all(copies: Iterable[tuple[File, Path]], read: Reader) -> None:
    """Make each file anew at its path, with its permissions and its time."""
    blocks = []
    for file, target in (copies := list(copies)):
        (target if file.is_folder else target.parent).mkdir(parents=True, exist_ok=True)
        if not file.is_folder:
            target.unlink(missing_ok=True)
            target.touch(mode=file.mode & 0o777 | 0o600)
            if file.content is None:
                blocks += [(file, target, offset) for offset in range(0, file.size, BLOCK)]
            else:
                target.write_bytes(file.content)
    remaining = iter(blocks)

    async def lane() -> None:
        for file, target, offset in remaining:
            block = await read(path=os.fsencode(file.path), offset=offset)
            if len(block) != min(BLOCK, file.size - offset):
                raise TaskError(f"{file.path} changed while it was being copied")
            with target.open("r+b") as output:  # not in a thread, which would write on after a cancellation
                output.seek(offset)
                output.write(block)

    try:
        async with asyncio.TaskGroup() as lanes:
            for _ in blocks[:LANES]:
                lanes.create_task(lane())
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    for file, target in copies:
        os.utime(target, ns=(file.modified, file.modified))
