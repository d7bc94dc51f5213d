"""Whom to steal from next. No I/O: the worker reports what it hears, and asks.

A thief picks at random among a few partners, which are themselves a random sample of the candidates plus
whoever steals from it. That keeps connections few in a large pool. A victim that refuses will send an offer
when it has work, so a thief whose partners have all refused falls silent instead of polling.
"""

import math
import random
from collections.abc import Hashable
from typing import Generic, TypeVar

M = TypeVar("M", bound=Hashable)

_MOST_PARTNERS = 24
_PATIENCE = 0.5
"""Seconds before a silent victim, perhaps dead or frozen, is passed over. A late answer is still welcome."""
_FIRST_REST, _LONGEST_REST = 2.0, 60.0
"""Seconds between a starving thief's tries of someone new."""
_STRANGERS_PER_SECOND = 25
"""By all thieves together: each try costs a connection, and in a large pool most starve at once."""


class Victims(Generic[M]):
    """One kind of victim, such as those of the thief's own site, with one request under way at a time."""

    def __init__(self, sample_size: int) -> None:
        self.deadline = math.inf  # when `choose` may have a different answer though nothing was heard
        self._sample_size = sample_size
        self._candidates: list[M] = []
        self._partners: list[M] = []
        self._asked: set[M] = set()  # they owe an answer or an offer
        self._awaited: M | None = None
        self._rest = _FIRST_REST

    def add(self, candidate: M) -> None:
        self._candidates.append(candidate)

    def remove(self, candidate: M) -> None:
        self._candidates.remove(candidate)
        if candidate in self._partners:
            self._partners.remove(candidate)
        self._asked.discard(candidate)
        self.answered(candidate, again=False)

    def befriend(self, partner: M) -> None:
        if partner not in self._partners:
            self._partners = [*self._partners[1 - _MOST_PARTNERS :], partner]

    def answered(self, victim: M, *, again: bool) -> None:
        """Notes word from `victim`, and whether it is worth asking `again`."""
        if again:
            self._asked.discard(victim)
            self.befriend(victim)
        if victim == self._awaited:
            self._awaited, self.deadline = None, math.inf

    def fed(self) -> None:
        """Notes that the thief has work, from whomever."""
        self._rest = _FIRST_REST
        if self._awaited is None:
            self.deadline = math.inf

    def choose(self, now: float) -> M | None:
        """The victim that an idle thief should ask now, if any."""
        overdue = now >= self.deadline
        if self._awaited is not None and not overdue:
            return None
        while len(self._partners) < min(self._sample_size, len(self._candidates)):
            self.befriend(random.choice(self._candidates))
        if overdue and self._awaited is None and self._candidates:
            self.befriend(random.choice(self._candidates))
            self._rest = min(2 * self._rest, _LONGEST_REST)
        if untried := [partner for partner in self._partners if partner not in self._asked]:
            self._awaited, self.deadline = random.choice(untried), now + _PATIENCE
            self._asked.add(self._awaited)
        elif overdue or self.deadline == math.inf:
            rest = max(self._rest, len(self._candidates) / _STRANGERS_PER_SECOND)
            self._awaited, self.deadline = None, now + rest * random.uniform(1, 2)
        return self._awaited
