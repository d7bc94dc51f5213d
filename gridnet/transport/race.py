"""Overlapping attempts, of which the first to succeed wins and every other is closed."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Protocol, TypeVar

import trio

from gridnet.errors import ConnectError, PortClosedError


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class Turn:
    """A contender's head start. It lasts until the contender fails or says otherwise."""

    def __init__(self) -> None:
        self._scope = trio.CancelScope()

    def end_in(self, seconds: float) -> None:
        """Let the next contender start after `seconds`. A later call replaces this one."""
        self._scope.deadline = trio.current_time() + seconds

    def end(self) -> None:
        self._scope.cancel()

    async def wait(self) -> None:
        with self._scope:
            await trio.sleep_forever()


Contender = Callable[[Turn], Awaitable[T]]
Enter = Callable[[Contender[T]], Turn]


def patience(round_trip: float) -> float:
    """How long a SYN may go unanswered before something else is worth trying."""
    return 0.015 + 1.5 * round_trip


def handshake_patience(round_trip: float) -> float:
    """The same once TCP has connected. The path works then, and the other end is probably just busy."""
    return 0.25 + 4 * round_trip


async def race(tiers: Iterable[Iterable[Contender[T]]], turn: Turn | None = None) -> T:
    """Start each tier's contenders together, when all of the tier before have had their turn.

    A race can be a contender in another: its `turn` there ends when its last tier's has.
    """

    async def enter_tiers(enter: Enter[T]) -> None:
        for tier in tiers:
            for started in [enter(contender) for contender in tier]:
                await started.wait()
        if turn:
            turn.end()

    return await first_of(enter_tiers)


async def first_of(enter_contenders: Callable[[Enter[T]], Awaitable[None]]) -> T:
    """Return the first success among the contenders that `enter_contenders` starts, as and when it likes.

    An `OSError` ends only the contender that raised it, and is raised if there is no winner.
    `PortClosedError` is the right node's own word, so it ends the race.
    """
    winners: list[T] = []
    failures: list[OSError] = []

    async def run(contender: Contender[T], turn: Turn) -> None:
        try:
            winners.append(await contender(turn))
        except PortClosedError as error:
            failures.insert(0, error)
        except OSError as error:
            failures.append(error)
            turn.end()
            return
        nursery.cancel_scope.cancel()

    def enter(contender: Contender[T]) -> Turn:
        turn = Turn()
        nursery.start_soon(run, contender, turn)
        return turn

    try:
        async with trio.open_nursery() as nursery:
            try:
                await enter_contenders(enter)
            except OSError as error:
                failures.append(error)
        if winners:
            return winners.pop(0)
        raise failures[0] if failures else ConnectError("there is no address to try")
    finally:
        failures.clear()  # their tracebacks lead back here
        for loser in winners:
            loser.close()
