"""Two ways to find the best of a growing set of workflows: measure everything, or race."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from flowodds import Race, Task
from flowodds.racing import Prior, Trial
from flowodds.racing.driver import Driver, Goal
from flowodds_search.errors import Outage

# Starts each (candidate, task, repeat), and gives their scores as they are asked for; None after an outage.
Measure = Callable[[list[tuple[Any, Task, int]]], Iterable[float | None]]


class Standing(NamedTuple):
    """A mean score over all the tasks. Unless `runs` covers them all, it is an estimate from those runs."""

    score: float
    runs: int


class FullEvaluation:
    """Every candidate runs once on every task, as the papers do."""

    def __init__(self, tasks: Sequence[Task], measure: Measure) -> None:
        self.tasks, self._measure = list(tasks), measure
        self.candidates: list[Any] = []
        self._scores: list[dict[int, float]] = []
        self._evaluated = 0

    def add(self, candidates: Sequence[Any]) -> None:
        self.candidates += candidates
        self._scores += [{} for _ in candidates]

    def record(self, candidate: int, task: int, score: float) -> None:
        """Use an outcome that was paid for elsewhere."""
        self._scores[candidate].setdefault(task, score)

    def run(self, budget: int = 0, *, only: int | None = None) -> None:
        """Fill in every missing outcome, whatever the budget."""
        missing = [
            (index, task)
            for index in range(self._evaluated, len(self.candidates))
            for task in range(len(self.tasks))
            if task not in self._scores[index]
        ]
        self._evaluated = len(self.candidates)
        cells = [(self.candidates[index], self.tasks[task], 0) for index, task in missing]
        for (index, task), score in zip(missing, self._measure(cells) if cells else (), strict=True):
            if score is not None:
                self.record(index, task, score)

    def standings(self) -> list[Standing]:
        return [Standing(sum(scores.values()) / max(len(scores), 1), len(scores)) for scores in self._scores]

    def best(self) -> int | None:
        """The earliest on ties. One that a cap or outages left far less measured than the rest cannot win."""
        standings = self.standings()
        needed = max(1, 0.8 * max((standing.runs for standing in standings), default=0))
        eligible = [index for index, standing in enumerate(standings) if standing.runs >= needed]
        return max(eligible, key=lambda index: standings[index].score, default=None)


class RacedEvaluation:
    """One standing race, which is given a little more budget whenever candidates join it.

    Args:
        batch: how many runs to keep under way, or a function that says so for each `run`, by its number.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        measure: Measure,
        prior: Callable[[Sequence[Any], Sequence[Task]], Prior],
        *,
        seed: int,
        batch: int | Callable[[int], int] = 1,
        repeats: int = 1,
    ) -> None:
        self.tasks, self._measure, self._prior = list(tasks), measure, prior
        self._race = Race([], self.tasks, budget=0, seed=seed, repeats=repeats)
        self.candidates = self._race.candidates
        self._batch, self._drives = batch, itertools.count()
        self._known: set[tuple[int, int, int]] = set()
        # A loop looks at the standings many times between two runs, while the endpoint waits.
        self._result = functools.cache(self._race.result)

    def add(self, candidates: Sequence[Any]) -> None:
        if candidates:
            self._race.add(candidates, prior=self._prior(candidates, self.tasks))
            self._result.cache_clear()

    def record(self, candidate: int, task: int, score: float) -> None:
        """Use an outcome that was paid for elsewhere."""
        if (candidate, task, 0) not in self._known:
            self._known.add((candidate, task, 0))
            self._race.record(candidate, task, score)
            self._result.cache_clear()

    def run(self, budget: int = 0, *, only: int | None = None) -> None:
        """Spend up to `budget` runs where they say most about which is best, or all on one candidate."""
        # The session decides when outages end a search.
        self._race.retry()
        self._race.extend(budget)
        goal = Goal(None if only is None else [only], trials=budget)
        window = self._batch(next(self._drives)) if callable(self._batch) else self._batch
        try:
            # Each request has backed off already.
            Driver(self._race, goal, workers=window, backoff=0).run_in_order(self._start)
        finally:
            self._result.cache_clear()

    def _start(self, trial: Trial) -> Callable[[], float | Outage]:
        self._known.add((trial.candidate_index, trial.task_index, trial.repeat))
        scores = iter(self._measure([(trial.candidate, trial.task, trial.repeat)]))
        return lambda: Outage() if (score := next(scores)) is None else score

    def standings(self) -> list[Standing]:
        return [Standing(estimate.mean, estimate.measurements) for estimate in self._result().estimates]

    def beats(self, challenger: int, incumbent: int) -> float:
        return self._race.beats(challenger, incumbent)

    def best(self) -> int | None:
        """Always a candidate that has been measured."""
        result = self._result()
        return result.best if result.best is not None and result.estimates[result.best].measurements else None
