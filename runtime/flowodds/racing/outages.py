"""Decides whether failed evaluations are down to one candidate, one task or the whole service."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Generic, Literal, TypeVar

import numpy as np

STRIKES_TO_SET_ASIDE = 3
STRIKES_TO_STOP = 8
# By the third failure in a row, other candidates and other tasks have been tried in vain.
STRIKES_TO_SUSPECT_SERVICE = 3
# Refusals stop nothing until they span this many candidates and this many tasks.
REFUSAL_SPAN = 4
# Doubling from here, a race waits about eleven seconds before its eighth strike.
FIRST_PAUSE = 0.2
LONGEST_PAUSE = 30.0

# "echo": it was already in flight at the last strike, so it is no news.
# "retried": it has been through backoff of its own.
# "refused": the service is up, but would not answer this one.
Failure = Literal["plain", "echo", "retried", "refused"]
_STRIKES: dict[Failure, int] = {"plain": 1, "echo": 0, "retried": 3, "refused": 0}
Key = TypeVar("Key", bound=Hashable)


def backoff_seconds(first: float, attempt: int) -> float:
    """The pause after that many failed attempts. The jitter touches no seeded generator."""
    return min(first * 2 ** min(attempt - 1, 64), LONGEST_PAUSE) * random.SystemRandom().uniform(0.75, 1)


class Streak(Generic[Key]):
    """The (candidate, task) pairs that have failed since the last outcome, and whether that is the end."""

    def __init__(self) -> None:
        self.pairs: list[tuple[Key, Key]] = []
        self.strikes = 0
        self._has_refusals = False

    def add(self, candidate: Key, task: Key, failure: Failure = "plain") -> None:
        self.pairs.append((candidate, task))
        self.strikes += _STRIKES[failure]
        self._has_refusals |= failure == "refused"

    @property
    def service_down(self) -> bool:
        if self._has_refusals and min(map(len, map(set, zip(*self.pairs, strict=True)))) >= REFUSAL_SPAN:
            return True
        return self.strikes >= STRIKES_TO_STOP


class OutageWatch:
    """An outage counts against its candidate only once a later evaluation shows that the service is up.

    Attributes:
        clock: the number of failures so far. An evaluation that passes it as `started` is known to have
            begun before any later ones.
        failed_tasks: by candidate, the tasks not to give it again.
    """

    def __init__(self) -> None:
        self.streak: Streak[int] = Streak()
        self.clock = 0
        self.counts: Counter[int] = Counter()
        self.failed_tasks: dict[int, list[int]] = {}
        self.set_aside: set[int] = set()
        self.bad_tasks: set[int] = set()
        self.cause: BaseException | None = None
        self._last_strike = 0
        # Failures that are blamed on nobody yet, each with its time on the clock.
        self._suspects: list[tuple[int, int, int]] = []
        self._blamed: dict[int, list[int]] = {}
        self._recent: dict[int, set[int]] = {}
        self._failed_on: dict[int, set[int]] = {}
        self._outcomes: Counter[int] = Counter()
        self._good_tasks: set[int] = set()

    @property
    def service_down(self) -> bool:
        return self.streak.service_down

    def failed(
        self, candidate: int, task: int, cause: BaseException | None, started: int | None = None
    ) -> None:
        is_echo = started is not None and started < self._last_strike and bool(self.streak.pairs)
        self.clock += 1
        if not is_echo:
            self._last_strike = self.clock
        self.streak.add(candidate, task, "echo" if is_echo else "plain")
        self._suspects.append((self.clock, candidate, task))
        self.failed_tasks.setdefault(candidate, []).append(task)
        self.counts[candidate] += 1
        self.cause = cause

    def succeeded(self, candidate: int, task: int, started: int | None = None) -> None:
        self._outcomes[candidate] += 1
        self._good_tasks.add(task)
        self.bad_tasks.discard(task)
        if self._was_the_service():
            self.reopen()
        self.streak = Streak()
        # An evaluation that began before a failure says nothing of the service at that time.
        known = self.clock if started is None else started
        failures = [(culprit, failed) for time, culprit, failed in self._suspects if time <= known]
        del self._suspects[: len(failures)]
        if {culprit for culprit, _ in failures} == {candidate} or len(dict(failures)) > 1:
            # One blip may have caught them all, so it is one strike each.
            failures = list(dict(failures).items())
        for culprit, failed_task in failures:
            self._blamed.setdefault(culprit, []).append(failed_task)
            self._recent.setdefault(culprit, set()).add(failed_task)
            self._failed_on.setdefault(failed_task, set()).add(culprit)
            if failed_task not in self._good_tasks and len(self._failed_on[failed_task]) >= 2:
                self.bad_tasks.add(failed_task)
        self._recent.pop(candidate, None)
        self.set_aside.update(culprit for culprit, _ in failures if self._keeps_failing(culprit))

    def options(
        self, allowed: np.ndarray, measured: np.ndarray, task_count: int
    ) -> Iterator[tuple[np.ndarray, set[int]]]:
        """Masks of whom to choose from, each with the tasks to avoid.

        After an outage, others are tried first, to learn where the fault lies.
        """
        if streak := self.streak.pairs:
            candidates, tasks = zip(*streak, strict=True)
            others = allowed.copy()
            others[list(candidates)] = False
            if len(streak) > 1:
                proven = allowed & measured
                yield proven & others, (set(range(task_count)) - self._good_tasks).union(tasks)
                yield proven & others, self.bad_tasks.union(tasks)
            yield others, self.bad_tasks.union(tasks)
        yield allowed, self.bad_tasks

    def reopen(self) -> bool:
        """Blame nobody for the latest failures, and let their pairs be tried again. False if none."""
        suspects, self._suspects = self._suspects, []
        for _, candidate, task in suspects:
            self.failed_tasks[candidate].remove(task)
        return bool(suspects)

    def forgive(self) -> None:
        """Forget the current streak, because the caller has mended the service."""
        self.reopen()
        self.streak, self.cause = Streak(), None

    def _was_the_service(self) -> bool:
        pairs = self.streak.pairs
        is_broad = len(pairs) >= STRIKES_TO_STOP and len(dict(pairs)) > 1
        return is_broad or self.streak.strikes >= STRIKES_TO_SUSPECT_SERVICE

    def _keeps_failing(self, candidate: int) -> bool:
        strikes = sum(task not in self.bad_tasks for task in self._blamed[candidate])
        outcomes = self._outcomes[candidate]
        if not outcomes and strikes >= self._patience(candidate):
            return True
        in_a_row = len(self._recent.get(candidate, set()) - self.bad_tasks)
        patience = self._patience(candidate) + 1
        # One that has failed now and then all along will also do so several times in a row.
        is_news = ((strikes - in_a_row) / max(strikes - in_a_row + outcomes, 1)) ** in_a_row < 1e-4
        return (in_a_row >= patience and is_news) or strikes >= 2 * patience + 2 * outcomes

    def _patience(self, candidate: int) -> int:
        """How many failures in a row a flaky service would not explain."""
        failures = sum(len(tasks) for other, tasks in self._blamed.items() if self._outcomes[other])
        failures -= len(self._blamed[candidate]) if self._outcomes[candidate] else 0
        rate = min(failures / (failures + self._outcomes.total() + 1), 0.6)
        strikes = STRIKES_TO_SET_ASIDE
        while rate**strikes > 1e-3:
            strikes += 1
        return strikes
