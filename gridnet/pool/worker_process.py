"""The program that `processes` starts: one worker."""

import fcntl
import logging
import os
import signal
import sys
import threading
from pathlib import Path
from typing import TextIO

import msgspec
import trio

import gridnet
from gridnet.errors import GridnetError, NoRouterError
from gridnet.pool.processes import DISMISSED, Orders, until_sigterm
from gridnet.pool.worker import work


def die_with_parent() -> None:
    """End this process when its standard input closes, and give the users' code an empty one instead."""
    lifeline = os.dup(0)
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    # On Linux the kernel's SIGIO ends us even while a computation holds the interpreter lock.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Announcer(trio.TaskStatus[object]):
    """Tells the parent that the worker has joined."""

    def __init__(self, answer: TextIO) -> None:
        self._answer = answer

    def started(self, value: object = None) -> None:
        with self._answer:
            print(file=self._answer)


async def serve(orders: Orders, answer: TextIO) -> None:
    complained = False
    while True:
        try:
            async with gridnet.open_factory(orders.name, routers=orders.routers, site=orders.site) as factory:
                return await work(
                    factory, orders.pool, attributes=orders.attributes, task_status=Announcer(answer)
                )
        except NoRouterError as error:
            if not complained:
                logging.warning("%s; still trying", error.reason)
            complained = True
        await trio.sleep(1)


def main() -> None:
    die_with_parent()
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the parent, which then stops us
    answer = os.fdopen(int(sys.argv[1]), "w")
    os.set_inheritable(answer.fileno(), False)
    orders = msgspec.json.decode(sys.argv[2], type=Orders)
    logging.basicConfig(format=f"{orders.name}: %(message)s")
    sys.path += [folder for folder in orders.path if folder not in sys.path]
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        trio.run(until_sigterm, serve, orders, answer)
    except (GridnetError, OSError, ValueError) as error:
        if answer.closed:
            sys.exit(f"{orders.name}: {error}")
        with answer:
            print(error, file=answer)
    sys.exit(DISMISSED)


if __name__ == "__main__":
    main()
