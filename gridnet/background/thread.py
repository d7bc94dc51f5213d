"""The process's one trio thread: started on first use, stopped at exit, and forgotten by a forked child."""

import atexit
import logging
import multiprocessing
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress

import trio

Task = Callable[[], Awaitable[object]]

_NAME = "gridnet-trio"
_PATIENCE_AFTER_CTRL_C = 2.0

logger = logging.getLogger(__name__)
current: trio.lowlevel.RunVar["TrioThread"] = trio.lowlevel.RunVar("current")  # for code on that thread


class TrioThread:
    def __init__(self) -> None:
        self._pid = os.getpid()
        started: Future[tuple[trio.lowlevel.TrioToken, trio.Nursery]] = Future()

        async def main() -> None:
            current.set(self)
            async with trio.open_nursery() as nursery:
                started.set_result((trio.lowlevel.current_trio_token(), nursery))
                await trio.sleep_forever()

        def run() -> None:
            try:
                trio.run(main)
            except OSError as error:  # no descriptors left, for one
                started.set_exception(error)

        self._thread = threading.Thread(target=run, name=_NAME, daemon=True)
        self._thread.start()
        self._token, self.nursery = started.result()

    def call_soon(self, function: Callable[[], object]) -> None:
        """Call on the trio thread, in order. Safe in finalisers; does nothing once the thread is gone."""
        if self._pid == os.getpid():
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(function)

    def stop(self, patience: float | None) -> None:
        self.call_soon(self.nursery.cancel_scope.cancel)
        self._thread.join(patience)


async def contained(task: Task) -> None:
    """A fault in one connection's task must not end all the others of the process."""
    try:
        await task()
    except Exception:
        logger.exception("a background task failed")


class _Process:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.thread: TrioThread | None = None
        self.exit_watched = self.exiting = False


_process = _Process()


def running() -> TrioThread:
    with _process.lock:
        if _process.thread is None:
            _process.thread = TrioThread()
            if multiprocessing.parent_process() and not _process.exit_watched:
                _process.exit_watched = True
                threading.Thread(target=_stop_after_other_threads, name="gridnet-exit", daemon=False).start()
        return _process.thread


def is_current() -> bool:
    return threading.current_thread().name == _NAME


def stop(patience: float | None = None) -> None:
    """Close every connection, server and node, and wait until all data is delivered. Exit does this."""
    with _process.lock:
        thread, _process.thread = _process.thread, None
    if thread:
        thread.stop(patience)


def is_exiting() -> bool:
    return _process.exiting


def _stop_for_exit() -> None:
    if _process.thread:
        _process.exiting = True
        # In an interactive session, the last error says nothing of why it ends.
        interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(
            sys, "ps1"
        )
        stop(_PATIENCE_AFTER_CTRL_C if interrupted else None)


def _stop_after_other_threads() -> None:
    """A child of `multiprocessing` skips `atexit`, but it does wait for threads."""
    me = threading.current_thread()
    while others := [
        each for each in threading.enumerate() if each is not me and not each.daemon and each.is_alive()
    ]:
        others[0].join()
    _stop_for_exit()


class _StopsWhenDropped:
    def __del__(self) -> None:
        _stop_for_exit()


def _forget_parent() -> None:
    global _process
    _process = _Process()


# `atexit` drops arguments only after its last handler, so all of them, like Dask's, can still use the grid.
atexit.register(id, _StopsWhenDropped())
os.register_at_fork(after_in_child=_forget_parent)
