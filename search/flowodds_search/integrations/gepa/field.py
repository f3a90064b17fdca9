"""The race among GEPA's candidates: who leads, and who is worth more validation examples."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from flowodds import Race, Task
from flowodds.racing import Predictor, Prior, RaceResult

# A candidate's hope lies this far from its estimate to the top of its interval.
OPTIMISM = 0.5
MOST_TRIES = 2


class Field:
    """Tasks are numbered with the `validation` examples first. Only those are ever asked for.

    All candidates meet them in one random order, so that they are compared on the same examples, and so that
    GEPA's Pareto front and merges, which compare example by example, have something to go by.
    """

    def __init__(
        self,
        tasks: Sequence[Task | str],
        validation: int,
        scorer: Predictor | None,
        model: str | None,
        seed: int,
    ) -> None:
        self.race = Race([], tasks, budget=1, scorer=scorer, model=model, repeats=1, seed=seed)
        self._order: list[int] = np.random.default_rng(seed).permutation(validation).tolist()
        self._measured: list[set[int]] = []
        self._tries: Counter[tuple[int, int]] = Counter()
        self._result: RaceResult | None = None

    def __len__(self) -> int:
        return len(self._measured)

    def enter(self, entrant: Any, *, predict: bool) -> None:
        self.race.add([entrant], prior=None if predict else Prior())
        self._measured.append(set())
        self._result = None

    def record(self, candidate: int, task: int, score: float) -> bool:
        """False for a pair's second score. LLM replies are usually cached, so it is no new evidence."""
        if task in self._measured[candidate]:
            return False
        self._measured[candidate].add(task)
        self.race.record(candidate, task, score)
        self._result = None
        return True

    def failed(self, candidate: int, task: int, *, for_good: bool) -> None:
        """An outage. Its example goes last, in case it fails for everyone."""
        self._tries[candidate, task] += MOST_TRIES if for_good else 1
        if task < len(self._order):
            self._order.append(self._order.pop(self._order.index(task)))

    def first(self, count: int) -> list[int]:
        return self._order[:count]

    def unmet(self, candidate: int) -> list[int]:
        """The validation examples that the candidate has yet to meet, in their order."""
        measured = self._measured[candidate]
        return [
            task for task in self._order if task not in measured and self._tries[candidate, task] < MOST_TRIES
        ]

    def probe(self, candidate: int, suspects: set[int]) -> int:
        """A task on which to see whether the endpoint is up: a useful one, or else one that has worked."""
        tasks = [*self.unmet(candidate), *self._measured[candidate]]
        return next((task for task in tasks if task not in suspects), tasks[0])

    def result(self) -> RaceResult:
        if self._result is None:
            # A race keeps its fit only when asked for a trial. Otherwise every result is fitted from nothing.
            if trial := self.race.ask():
                self.race.cancel(trial)
            self._result = self.race.result()
        return self._result

    def leader(self) -> int | None:
        """None until something is measured."""
        best = self.result().best
        return best if best is not None and self._measured[best] else None

    def most_hopeful(self) -> int | None:
        """Whom to measure next, or None if nobody with examples left is likely to end ahead."""
        estimates, leader = self.result().estimates, self.leader()
        hopes = {
            one.index: one.mean + OPTIMISM * (one.high - one.mean) if one.measurements else math.inf
            for one in estimates
            if one.status == "racing" or leader is None
        }
        for index in sorted(hopes, key=hopes.__getitem__, reverse=True):
            if leader is not None and hopes[index] < estimates[leader].mean:
                break
            if self.unmet(index):
                return index
        return None
