"""Reaching a site's files through the grid, with no login: its station runs the scripts of `shell`."""

import os
import subprocess
from contextlib import suppress
from typing import IO

import trio

import gridnet
from gridnet.address import checked_name
from gridnet.deploy.errors import UnusableError
from gridnet.errors import GridnetError, NameInUseError, UnknownNameError
from gridnet.logs import log
from gridnet.settings import home_folder
from gridnet.tasks import open_service_nursery
from gridnet.transport.channel import Channel
from gridnet.wire.codec import Message

PORT = 1
_CHUNK = 1024 * 1024
_LOST = (OSError, EOFError, GridnetError, trio.BrokenResourceError)


class Exit(Message, frozen=True):
    """The last message. Before it come bytes: the script, its input up to an empty one, and its output."""

    status: int
    errors: bytes


def node_of(site: str) -> str:
    return checked_name(f"files.{site}")


async def serve_files(site: str, router: str, task_status: trio.TaskStatus[None]) -> None:
    while True:
        try:
            async with gridnet.open_factory(node_of(site), routers=router) as factory:
                async with open_service_nursery() as nursery:
                    await nursery.start(trio.serve_listeners, _attend, [await factory.listen(PORT)])
                    task_status.started()
                    task_status = trio.TASK_STATUS_IGNORED
                    await factory.wait_name_lost()
        except NameInUseError:  # by the station on another of the site's frontends
            task_status.started()
            task_status = trio.TASK_STATUS_IGNORED
        await trio.sleep(3)


def run_at(site: str, script: str, source: IO[bytes], sink: IO[bytes]) -> tuple[int, bytes]:
    """A `shell.Runner`."""
    if not (home_folder() / "key").exists():
        raise UnusableError("this machine belongs to no grid")
    try:
        return trio.run(_call, site, os.fsencode(script), source, sink)
    except UnknownNameError:
        raise UnusableError(f"no site {site!r} is up in this grid") from None
    except _LOST as error:
        raise UnusableError(str(error).partition("\n")[0] or "the connection was cut") from None


async def _call(site: str, script: bytes, source: IO[bytes], sink: IO[bytes]) -> tuple[int, bytes]:
    async def feed() -> None:
        with suppress(*_LOST):  # the script has ended early, and says why
            while data := await reading.receive_some(_CHUNK):
                await channel.send(data)
            await channel.send(b"")

    async with (
        trio.lowlevel.FdStream(os.dup(source.fileno())) as reading,
        trio.lowlevel.FdStream(os.dup(sink.fileno())) as writing,
        gridnet.open_factory() as factory,
        await factory.connect(node_of(site), PORT) as stream,
    ):
        channel = Channel(stream, bytes | Exit)
        await channel.send(script)
        async with open_service_nursery() as nursery:
            nursery.start_soon(feed)
            while isinstance(message := await channel.receive(), bytes):
                await writing.send_all(message)
            return message.status, message.errors


async def _attend(stream: trio.abc.Stream) -> None:
    try:
        async with stream:
            channel = Channel(stream, bytes)
            await channel.send(await _run_script(channel))
            async for _ in channel:  # the caller hangs up first, or its last input could cut our answer short
                pass
    except* (*_LOST, ValueError) as error:
        log.info("a copy was cut short: %r", error.exceptions[0])


async def _run_script(channel: Channel) -> Exit:
    async def feed(pipe: trio.abc.SendStream) -> None:
        async with pipe:
            while data := await channel.receive():
                with suppress(trio.BrokenResourceError):
                    await pipe.send_all(data)

    async def collect(pipe: trio.abc.ReceiveStream) -> None:
        async for data in pipe:
            errors[:] = (errors + data)[-4096:]

    errors, pipe = bytearray(), subprocess.PIPE
    command = ["sh", "-c", os.fsdecode(await channel.receive())]
    process = await trio.lowlevel.open_process(command, stdin=pipe, stdout=pipe, stderr=pipe)
    assert process.stdin and process.stdout and process.stderr
    async with process.stdout, process.stderr, open_service_nursery() as feeding:
        feeding.start_soon(feed, process.stdin)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(collect, process.stderr)
            while data := await process.stdout.receive_some(_CHUNK):
                await channel.send(data)
        return Exit(await process.wait(), bytes(errors))
