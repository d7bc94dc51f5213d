"""One end of a route: ends MODULE:CLASS serve|drive OPTIONS.

A server prints its address. A driver takes one workload a line on standard input, and prints its result.
All of it is JSON. Nothing here imports gridnet, as py-libp2p has an environment of its own.
"""

import importlib
import json
import sys

from tools.benchmarks.streams.ends import workloads


def say(value):
    print(json.dumps(value), flush=True)


async def serve(end):
    async with end.opened():
        await end.serve(workloads.answer, say)


async def drive(end):
    async with end.opened():
        say("ready")
        while line := await end.in_thread(sys.stdin.readline):
            name, arguments = json.loads(line)
            say(await getattr(workloads, name)(end, **arguments))


if __name__ == "__main__":
    interface, role, options = sys.argv[1:]
    module, kind = interface.split(":")
    end = getattr(importlib.import_module(f"{__package__}.{module}"), kind)(**json.loads(options))
    end.run({"serve": serve, "drive": drive}[role], end)
