"""What tests in several folders share."""

import subprocess
import sys
from contextlib import asynccontextmanager

import trio

import gridnet
from gridnet.tasks import open_service_nursery

GRIDNET = [sys.executable, "-m", "gridnet"]


@asynccontextmanager
async def two_nodes(method=None, **listening):
    """Yield alice, and a listener on bob's port 80."""
    async with (
        gridnet.open_factory("bob") as bob,
        gridnet.open_factory("alice", methods=method and [method]) as alice,
    ):
        yield alice, await bob.listen(80, **listening)


@asynccontextmanager
async def router_process(*options, launcher=()):
    """`gridnet router` on loopback: a trio process, with its `address` and its `log` so far."""

    async def collect():
        async for output in process.stderr:
            process.log += output.decode()

    command = [*launcher, *GRIDNET, "router", "--name=hub", "--listen=127.0.0.1:0", *options]
    process = await trio.lowlevel.open_process(command, stderr=subprocess.PIPE)
    process.log = ""
    async with process.stderr, open_service_nursery() as nursery:
        try:
            nursery.start_soon(collect)
            await eventually(lambda: "listens on" in process.log or process.poll() is not None, seconds=60)
            assert process.poll() is None, process.log
            process.address = process.log.partition("listens on ")[2].split()[0]
            yield process
        finally:
            process.kill()
            with trio.CancelScope(shield=True):
                await process.wait()


async def stream_pair(factory, listener, **options):
    dialled = await factory.connect(listener.address.name, listener.address.port, **options)
    return dialled, await listener.accept()


async def read_to_end(stream):
    return b"".join([chunk async for chunk in stream])


async def exchange(one, other, payload):
    """Send `payload` one way and its reverse the other, at once, and check both."""

    async def send(stream, data):
        await stream.send_all(data)
        await stream.send_eof()

    async def expect(stream, data):
        intact = await read_to_end(stream) == data
        assert intact

    async with trio.open_nursery() as nursery:
        nursery.start_soon(send, one, payload)
        nursery.start_soon(send, other, payload[::-1])
        nursery.start_soon(expect, other, payload)
        nursery.start_soon(expect, one, payload[::-1])


async def eventually(condition, seconds=20):
    with trio.fail_after(seconds):
        while not condition():
            await trio.sleep(0.01)
