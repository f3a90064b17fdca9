"""Decides whether failed evaluations are down to one candidate, one task or the whole service."""

from __future__ import annotations

from collections import Counter

STRIKES_TO_SET_ASIDE = 3
STREAK_TO_STOP = 8


class OutageWatch:
    """An outage counts against its candidate only once a later evaluation shows that the service is up.

    Attributes:
        streak: the (candidate, task) pairs that have failed since the last outcome.
    """

    def __init__(self) -> None:
        self.streak: list[tuple[int, int]] = []
        self.counts: Counter[int] = Counter()
        self.set_aside: set[int] = set()
        self.bad_tasks: set[int] = set()
        self.cause: BaseException | None = None
        self._blamed: dict[int, list[int]] = {}
        self._recent: dict[int, set[int]] = {}
        self._failed_on: dict[int, set[int]] = {}
        self._outcomes: Counter[int] = Counter()
        self._good_tasks: set[int] = set()

    @property
    def service_down(self) -> bool:
        return len(self.streak) >= STREAK_TO_STOP

    def failed(self, candidate: int, task: int, cause: BaseException | None) -> None:
        self.streak.append((candidate, task))
        self.counts[candidate] += 1
        self.cause = cause

    def succeeded(self, candidate: int, task: int) -> None:
        self._outcomes[candidate] += 1
        self._good_tasks.add(task)
        self.bad_tasks.discard(task)
        if not self.streak:
            self._recent.pop(candidate, None)
            return
        # A long streak was the service's doing, even if it has recovered since.
        streak, self.streak = ([] if self.service_down else self.streak), []
        for culprit, failed_task in streak:
            self._blamed.setdefault(culprit, []).append(failed_task)
            self._recent.setdefault(culprit, set()).add(failed_task)
            self._failed_on.setdefault(failed_task, set()).add(culprit)
            if failed_task not in self._good_tasks and len(self._failed_on[failed_task]) >= 2:
                self.bad_tasks.add(failed_task)
        self._recent.pop(candidate, None)
        self.set_aside.update(culprit for culprit, _ in streak if self._keeps_failing(culprit))

    def forgive(self) -> None:
        """Forget the current streak, because the caller has mended the service."""
        self.streak, self.cause = [], None

    def _keeps_failing(self, candidate: int) -> bool:
        strikes = sum(task not in self.bad_tasks for task in self._blamed[candidate])
        outcomes = self._outcomes[candidate]
        if not outcomes and strikes >= self._patience(candidate):
            return True
        in_a_row = len(self._recent.get(candidate, set()) - self.bad_tasks)
        patience = self._patience(candidate) + 1
        return in_a_row >= patience or strikes >= 2 * patience + 2 * outcomes

    def _patience(self, candidate: int) -> int:
        """How many failures in a row a flaky service would not explain."""
        failures = sum(len(tasks) for other, tasks in self._blamed.items() if self._outcomes[other])
        failures -= len(self._blamed[candidate]) if self._outcomes[candidate] else 0
        rate = min(failures / (failures + self._outcomes.total() + 1), 0.6)
        strikes = STRIKES_TO_SET_ASIDE
        while rate**strikes > 1e-3:
            strikes += 1
        return strikes
