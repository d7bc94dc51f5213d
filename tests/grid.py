"""Routers and nodes as real processes on lab hosts, driven from a test."""

import random
import subprocess
import threading
import time
from contextlib import suppress

import trio

import gridnet
from gridnet.lab import caller

ECHO_PORT = 7


class RouterProcess:
    """`gridnet router`, named after its host. Ready once it has made a first try at each peer."""

    def __init__(self, host, *peers, options=(), env=None):
        peer_options = [word for peer in peers for word in ("--peer", getattr(peer, "address", peer))]
        command = ["gridnet", "router", "--name", host.name, *peer_options, *options]
        self.process = host.popen(command, stderr=subprocess.PIPE, text=True, env=env)
        self.lines = []
        threading.Thread(target=self._collect, daemon=True).start()
        self.wait_for("listens on")

    def wait_for(self, text, times=1):
        wait_until(lambda: sum(text in line for line in self.lines) >= times, self.lines)

    def _collect(self):
        with self.process.stderr as output:
            for line in output:
                self.lines.append(line)


def wait_until(condition, evidence=None, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, evidence
        time.sleep(0.02)


class NodeProcess:
    """A node that echoes on port 7, named after its host, and runs what the test gives it."""

    def __init__(self, host, routers=None, *, name=None, env=None, **options):
        self.name = name or host.name
        routers = getattr(routers, "address", routers)
        self.call = host.start(_be_node, self.name, {"routers": routers, **options}, env=env)
        self.echo_address = self.call.receive()

    def do(self, function, *args, **options):
        """Return what `await function(factory, *args)` gives, or raise what it raises."""
        self.begin(function, *args, **options)
        return self.finish()

    def begin(self, function, *args, **options):
        self.call.send((function, args, options))

    def finish(self):
        result = self.call.receive(timeout=150)
        if isinstance(result, Exception):
            raise result
        return result

    def reach(self, other, **options):
        """Connect, check an echo of 200 kB, and return the path."""
        return self.do(reach, other.name, **options)


async def reach(factory, name, size=200_000, **options):
    port = None if ":" in name else ECHO_PORT
    async with await factory.connect(name, port, **options) as stream:
        await check_echo(stream, size)
        return stream.path


async def check_echo(stream, size):
    payload, echoed = random.Random(size).randbytes(size), bytearray()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(stream.send_all, payload)
        while len(echoed) < size and (chunk := await stream.receive_some()):
            echoed += chunk
    intact = echoed == payload
    assert intact


async def hold(factory, name, **options):
    """Open a stream for `use_held`."""
    factory.held = await factory.connect(name, ECHO_PORT, **options)
    return await use_held(factory)


async def use_held(factory, size=1000):
    await check_echo(factory.held, size)
    return factory.held.path


async def echo(stream):
    with suppress(trio.BrokenResourceError):
        async with stream:
            async for data in stream:
                await stream.send_all(data)


async def _be_node(name, options):
    async with gridnet.open_factory(name, **options) as factory, trio.open_nursery() as nursery:
        listener = await factory.listen(ECHO_PORT)
        await nursery.start(trio.serve_listeners, echo, [listener])
        caller.send(str(listener.address))
        while True:
            function, args, options = await trio.to_thread.run_sync(caller.receive, abandon_on_cancel=True)
            try:
                caller.send(await function(factory, *args, **options))
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                caller.send(error)
