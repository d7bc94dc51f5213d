"""A worker's part in a run: it steals when idle, and answers thieves while its threads compute."""

import math
import random
import sys
from collections.abc import Callable
from typing import Any

import trio

from gridnet.pool import EventKind, Member, Pool, Role, RoleLoadError
from gridnet.steal import messages
from gridnet.steal.borrower import Borrower
from gridnet.steal.journal import Journal
from gridnet.steal.lender import Lender
from gridnet.steal.office import Office
from gridnet.steal.scheduler import Scheduler
from gridnet.steal.victims import Victims

_NEAR_PARTNERS, _FAR_PARTNERS = 4, 1
_OFFER_AGAIN = 0.01
"""Seconds before a spare job is offered to the next thief; the last may have found work elsewhere."""
_SHORTEST_PROGRESS_INTERVAL = 0.1
_PROGRESS_PER_SECOND = 200
"""From all workers together, so that a large pool doesn't swamp the master."""
_SWITCH_INTERVAL = 0.0002
"""Answering a thief takes the GIL from a pure-Python job several times, by default after 5 ms each."""
_RECURSION_LIMIT = 6500
"""A level of spawning takes up to six frames, and should go as deep as plain recursion does."""


async def serve(
    pool: Pool, role: Role, code: list[Any], prepare: Callable[[], object] | None, cluster_aware: bool
) -> None:
    """The role that `compute` gives to every worker."""
    sys.setswitchinterval(min(sys.getswitchinterval(), _SWITCH_INTERVAL))
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    if prepare:
        try:
            await trio.to_thread.run_sync(prepare, abandon_on_cancel=True)
        except Exception as error:
            raise RoleLoadError(f"{pool.me.name} could not prepare for the run: {error}") from error
    await _Worker(Office(pool, role, code), cluster_aware).run()


class _Worker:
    def __init__(self, office: Office, cluster_aware: bool) -> None:
        self._office, self._master = office, office.role.owner
        self._journal = Journal(office.codec)
        self._scheduler = Scheduler(office.ring, self._journal)
        self._lender = Lender(office, self._scheduler)
        self._borrower = Borrower(office, self._scheduler)
        self._cluster_aware = cluster_aware
        self._near: Victims[Member] = Victims(_NEAR_PARTNERS + (0 if cluster_aware else _FAR_PARTNERS))
        self._far: Victims[Member] = Victims(_FAR_PARTNERS)
        self._refused: list[Member] = []  # thieves that are owed an offer
        self._next_offer = self._next_progress = 0.0
        self._finished = False

    async def run(self) -> None:
        office = self._office
        for member in office.other_workers():
            self._victims(member).add(member)
        try:
            with office.open():
                office.post(self._master, messages.Ready())
                while not self._finished:
                    await office.wait(self._attend())
        finally:
            self._borrower.abandon()

    def _attend(self) -> float:
        """Does all that is due, and says when to come back at the latest."""
        for sender, message in self._office.mail():
            self._handle(sender, message)
        self._scheduler.start()
        now = trio.current_time()
        self._borrower.attend()
        self._lender.attend()
        self._share()
        if now >= self._next_progress:
            self._tell_progress()
        return min(self._steal(now), self._offer(now), self._lender.deadline, self._next_progress)

    def _handle(self, sender: Member, message: object) -> None:
        match message:
            case messages.Steal() if sender in self._office.pool:
                self._victims(sender).befriend(sender)
                if not self._lender.lend(sender):
                    self._office.post(sender, messages.Refusal())
                    self._refused.append(sender)
            case messages.Refusal() | messages.Offer():
                self._victims(sender).answered(sender, again=isinstance(message, messages.Offer))
            case messages.Loan():
                self._borrower.accept(sender, message)
                if message.path:  # The root job is given, not stolen.
                    self._victims(sender).answered(sender, again=True)
                    self._office.counts.steals += 1
                    self._office.counts.wide_area_steals += sender.site != self._office.pool.me.site
            case messages.Results():
                self._lender.receive(sender, message)
            case messages.Withdraw():
                self._borrower.withdraw(sender, message)
            case messages.Recalled():
                self._lender.redo(message)
            case messages.Share():
                self._office.hear(sender, message.shared)
            case messages.Finish():
                self._finished = True
                self._tell_progress()
            case EventKind.JOINED:
                self._victims(sender).add(sender)
            case EventKind.LEFT | EventKind.DIED:
                self._victims(sender).remove(sender)
                self._refused = [thief for thief in self._refused if thief != sender]
                self._lender.lose(sender)
                self._borrower.abandon(sender)
                self._next_progress = 0  # Any job here may descend from one that will now be redone.

    def _victims(self, member: Member) -> Victims[Member]:
        return self._far if self._cluster_aware and member.site != self._office.pool.me.site else self._near

    def _steal(self, now: float) -> float:
        """Keeps one request under way within the site and, beside it, one across sites."""
        if not self._scheduler.idle or self._finished:
            self._near.fed()
            self._far.fed()
            return math.inf
        for victims in (self._near, self._far):
            if victim := victims.choose(now):
                self._office.counts.steal_attempts += 1
                self._office.post(victim, messages.Steal())
        return min(self._near.deadline, self._far.deadline)

    def _offer(self, now: float) -> float:
        self._scheduler.wanted = bool(self._refused)  # Set before looking, so that no spawn goes unnoticed.
        if not self._refused or not (spare := len(self._scheduler.pending)):
            return math.inf
        self._scheduler.wanted = False
        if now >= self._next_offer:
            self._next_offer = now + _OFFER_AGAIN
            for thief in self._refused[:spare]:
                self._office.post(thief, messages.Offer())
            del self._refused[:spare]
        return self._next_offer

    def _share(self) -> None:
        if news := self._office.news_for(self._master):
            self._office.post(self._master, messages.Share(news))

    def _tell_progress(self) -> None:
        interval = max(_SHORTEST_PROGRESS_INTERVAL, len(self._office.pool.members) / _PROGRESS_PER_SECOND)
        self._next_progress = trio.current_time() + interval * random.uniform(0.75, 1.25)
        counts = self._office.counts
        results, reports = self._journal.take_results(), self._journal.take_reports()
        self._share()  # A saved job is not run again, so its updates must get there first.
        if results or reports or self._finished or self._scheduler.jobs != counts.jobs:
            counts.jobs, counts.busy_seconds = self._scheduler.jobs, self._scheduler.busy_seconds
            self._office.post(self._master, messages.Progress(counts, results, reports, self._finished))
