"""The outcomes so far, by (candidate, task) cell. Memory grows with what was measured."""

from __future__ import annotations

import numpy as np

DENSE_ROWS = 64


class Cells:
    """Each property has one entry per measured cell, in the order of first measurement.

    Attributes:
        by_candidate: for each measured candidate, its cells' positions by task.
        outcomes: how many outcomes there are, repeats included.
    """

    def __init__(self, tasks: int) -> None:
        self.by_candidate: dict[int, dict[int, int]] = {}
        self.outcomes = 0
        self._size, self._task_count = 0, tasks
        self._dense_rows: dict[int, np.ndarray] = {}
        self._scores: list[list[float]] = []
        self._dense_scores: dict[int, np.ndarray] = {}
        self._integers = np.zeros((3, 64), np.intp)
        self._sums = np.zeros((2, 64))

    def __len__(self) -> int:
        return self._size

    @property
    def candidates(self) -> np.ndarray:
        return self._integers[0, : self._size]

    @property
    def tasks(self) -> np.ndarray:
        return self._integers[1, : self._size]

    @property
    def counts(self) -> np.ndarray:
        return self._integers[2, : self._size]

    @property
    def totals(self) -> np.ndarray:
        return self._sums[0, : self._size]

    @property
    def squares(self) -> np.ndarray:
        return self._sums[1, : self._size]

    def read(self, candidate: int, task: int) -> tuple[int, float]:
        """The number of outcomes in a cell, and their sum."""
        position = self.by_candidate.get(candidate, {}).get(task)
        if position is None:
            return 0, 0.0
        return int(self._integers[2, position]), float(self._sums[0, position])

    def row_counts(self, candidate: int) -> np.ndarray:
        """How many outcomes the candidate has on each task. Do not change the array."""
        if (counts := self._dense_rows.get(candidate)) is None:
            if len(self._dense_rows) >= DENSE_ROWS:
                del self._dense_rows[next(iter(self._dense_rows))]
            counts = self._dense_rows[candidate] = np.zeros(self._task_count, np.intp)
            positions = list(self.by_candidate.get(candidate, {}).values())
            counts[self._integers[1, positions]] = self._integers[2, positions]
        return counts

    def row_scores(self, candidate: int) -> np.ndarray:
        """The candidate's outcomes as [repeats, tasks], with NaN for gaps. Do not change the array."""
        if (scores := self._dense_scores.get(candidate)) is None:
            if len(self._dense_scores) >= DENSE_ROWS:
                del self._dense_scores[next(iter(self._dense_scores))]
            shape = self.row_counts(candidate).max(), self._task_count
            scores = self._dense_scores[candidate] = np.full(shape, np.nan)
            for task, position in self.by_candidate.get(candidate, {}).items():
                scores[: len(self._scores[position]), task] = self._scores[position]
        return scores

    def add(self, candidate: int, task: int, score: float) -> None:
        position = self.by_candidate.setdefault(candidate, {}).setdefault(task, self._size)
        if position == self._size:
            if position == self._sums.shape[1]:
                self._integers = np.hstack([self._integers, np.zeros_like(self._integers)])
                self._sums = np.hstack([self._sums, np.zeros_like(self._sums)])
            self._integers[0, position], self._integers[1, position] = candidate, task
            self._scores.append([])
            self._size += 1
        if (dense := self._dense_scores.get(candidate)) is not None:
            if (repeat := len(self._scores[position])) < len(dense):
                dense[repeat, task] = score
            else:
                del self._dense_scores[candidate]
        self._scores[position].append(score)
        self._integers[2, position] += 1
        self._sums[0, position] += score
        self._sums[1, position] += score * score
        self.outcomes += 1
        if candidate in self._dense_rows:
            self._dense_rows[candidate][task] += 1


def sum_rows(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Add up the rows of `values` by group, as [count, columns]."""
    width = values.shape[1]
    slots = (groups * width)[:, None] + np.arange(width)
    return np.bincount(slots.ravel(), values.ravel(), count * width).reshape(count, width).astype(float)
