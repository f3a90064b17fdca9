"""The paired outcomes of a comparison, weighed in an order that none of them has a say in."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean

import numpy as np

from flowodds.racing.betting import Wager
from flowodds.racing.reading import Reading
from flowodds.racing.records import GateVerdict, Side

CANDIDATE, BASELINE = SIDES = 0, 1


class Pairs:
    """Each *slot* holds a task: first every task once, in a random order, and then draws with replacement.

    A pair is weighed only after all those before it, so that fast outcomes count no sooner than slow ones.

    An outage may hide a bad score, and a retry would give that side a second chance. So toward a pass, every
    outage counts as the worst case for the candidate. Toward a fail, retries count, and only an outcome that
    never came counts as the best case. It is given up for its own slot only: the task's next asks again.
    No kinder rule is valid: an outage that hid the worst score looks like any other, and so does its retry.

    Attributes:
        weighed: how many slots the verdict rests on.
        lost_in_a_row: by side, how many of the latest of those slots lack its outcome.
    """

    def __init__(self, seed: int, offsets: np.ndarray, margin: float, risk: float, fixed: bool) -> None:
        self._rng, size = np.random.default_rng(seed), len(offsets)
        self._places = [(task, 0) for task in self._rng.permutation(size).tolist()]
        self._draws = [1] * size
        self.slots = size if fixed else math.inf
        self._safe = Wager(-margin, risk, offsets, fixed=fixed)
        self._worse = Wager(0, risk, -offsets, fixed=fixed)
        self._readings: defaultdict[tuple[int, int], list[Reading]] = defaultdict(list)
        self._stumbles: Counter[tuple[int, int, int]] = Counter()
        self._complete: defaultdict[int, list[tuple[Reading, Reading]]] = defaultdict(list)
        self.weighed = 0
        self.lost_in_a_row = [0, 0]
        self.verdict: GateVerdict = "undecided"

    def __len__(self) -> int:
        return sum(map(len, self._complete.values()))

    def place(self, slot: int) -> tuple[int, int]:
        """A slot's task, and how many earlier slots hold it."""
        while len(self._places) <= slot:
            task = int(self._rng.integers(len(self._draws)))
            self._places.append((task, self._draws[task]))
            self._draws[task] += 1
        return self._places[slot]

    def count(self, side: int, task: int) -> int:
        """How many of the task's slots have this outcome, or have given it up."""
        return len(self._readings.get((side, task), ()))

    def stumbles(self, side: int, task: int) -> int:
        """How many tries at its next outcome have ended in an outage."""
        return self._stumbles[side, task, self.count(side, task)]

    def note(self, side: int, task: int, reading: Reading) -> None:
        if reading.score is None:
            self._stumbles[side, task, self.count(side, task)] += 1
        else:
            self._readings[side, task].append(reading)

    def weigh(self, is_lost: Callable[[int, int], bool]) -> None:
        """Go on until there is a verdict, or an outcome must be waited for."""
        while self.verdict == "undecided" and self.weighed < self.slots:
            task, repeat = self.place(self.weighed)
            ours, theirs = found = [self._reading(side, task, repeat) for side in SIDES]
            if any(one is None and not is_lost(side, task) for side, one in zip(SIDES, found, strict=True)):
                return
            first = [None if (side, task, repeat) in self._stumbles else found[side] for side in SIDES]
            self._safe.add(task, _score(first[CANDIDATE], 0) - _score(first[BASELINE], 1))
            self._worse.add(task, _score(theirs, 0) - _score(ours, 1))
            if ours and theirs:
                self._complete[task].append((ours, theirs))
            for side in SIDES:
                self.lost_in_a_row[side] = 0 if found[side] else self.lost_in_a_row[side] + 1
                if not found[side]:
                    self._readings[side, task].append(Reading(None))
            self.weighed += 1
            if self._safe.is_won:
                self.verdict = "pass"
            elif self._worse.is_won:
                self.verdict = "fail"

    def bounds(self) -> tuple[float, float]:
        return self._safe.bound(), 0 - self._worse.bound()

    def to_settle(self) -> float:
        """How many more pairs would give either verdict, if the outcomes go on as they have."""
        return min(self._safe.pairs_to_win(), self._worse.pairs_to_win())

    def side(self, side: int) -> Side:
        """Means over the tasks, each of which counts once however often it was drawn."""

        def mean(values: Iterable[float | None]) -> float | None:
            stated = [value for value in values if value is not None]
            return fmean(stated) if stated else None

        def over_tasks(name: str) -> float | None:
            return mean(mean(getattr(pair[side], name) for pair in own) for own in self._complete.values())

        return Side(*map(over_tasks, ("score", "cost", "seconds")))

    def _reading(self, side: int, task: int, repeat: int) -> Reading | None:
        return self._readings[side, task][repeat] if repeat < self.count(side, task) else None


def _score(reading: Reading | None, otherwise: float) -> float:
    return otherwise if reading is None or reading.score is None else reading.score
