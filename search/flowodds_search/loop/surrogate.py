"""Estimates of single runs, learned during a search from the scorer's predictions and real outcomes."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flowodds import Task, Workflow
from flowodds.learning.regression import block_variances, solve

_PRIOR_VARIANCE = {"odds": 0.25, "embedding": 0.01, "structure": 0.005, "noise": 0.05}
# The variances are fitted to this many of the latest runs, which bounds the time that takes.
_TUNING_RUNS = 192
# The variance of task difficulty, relative to the noise of one run.
_DIFFICULTY_RATIO = 1.0

Blocks = list[np.ndarray]


def describe(scorer: Any, workflows: Sequence[Workflow], task: Task, *structure: np.ndarray) -> Blocks:
    """Feature blocks, a row per workflow: the scorer's odds, its embedding, then what the loop knows."""
    prediction = scorer.predict(workflows, [task])
    return [np.asarray(block, float) for block in (prediction.odds, prediction.embeddings, *structure)]


class Surrogate:
    """The learner's regression, kept as running sums, with a random offset for each task's difficulty.

    Each block of features has its own prior variance, fitted to the outcomes. So a scorer that says
    nothing useful about this search loses its weight.

    Args:
        trust: the weight of the scorer's odds before any outcome is seen.
        variances: replaces the starting variance of "odds", "embedding", "structure" or "noise".
    """

    def __init__(self, example: Blocks, trust: float, variances: Mapping[str, float] | None = None) -> None:
        self._block_of = np.repeat(np.arange(len(example)), [block.shape[1] for block in example])
        kinds = ["odds", "embedding", *["structure"] * (len(example) - 2), "noise"]
        start = {**_PRIOR_VARIANCE, **(variances or {})}
        self._start = self._variances = np.array([start[kind] for kind in kinds])
        self._size = size = len(self._block_of)
        self._prior_mean = np.append(trust, np.zeros(size - 1))
        # An observation is a row: its features, 1 for the intercept, and its score less the prior's guess.
        self._moments = np.zeros((size + 2, size + 2))
        self._by_task: dict[str, tuple[int, np.ndarray]] = {}
        self._latest: deque[np.ndarray] = deque(maxlen=_TUNING_RUNS)
        self._count = self._tuned_at = 0
        self._posterior: tuple[np.ndarray, np.ndarray] | None = None

    def observe(self, blocks: Blocks, row: int, task: Task, score: float) -> None:
        features = np.concatenate([block[row] for block in blocks])
        observation = np.append(features, [1.0, score - features @ self._prior_mean])
        count, total = self._by_task.get(task.id, (0, np.zeros(self._size + 2)))
        # What is new in the row, given what this task's earlier rows said about its offset.
        surprise = (observation - _shrinkage(count) * total) / np.sqrt(1 + _shrinkage(count))
        self._moments += np.outer(surprise, surprise)
        self._latest.append(surprise)
        self._by_task[task.id] = (count + 1, total + observation)
        self._count += 1
        self._posterior = None

    @property
    def weights(self) -> np.ndarray:
        """For comparing workflows on one task: multiply by the joined blocks."""
        return self._fit()[0][:-1] + self._prior_mean

    def mean(self, blocks: Blocks, task: Task | None = None) -> np.ndarray:
        """The expected scores on this task, or on a typical one."""
        learned = self._fit()[0]
        count, total = self._by_task.get(task.id if task else "", (0, np.zeros(self._size + 2)))
        offset = _shrinkage(count) * (total[-1] - total[:-1] @ learned)
        return np.hstack(blocks) @ self.weights + learned[-1] + offset

    def spread(self, blocks: Blocks) -> np.ndarray:
        """The standard deviation of `mean` on a typical task."""
        rows = np.hstack([*blocks, np.ones((len(blocks[0]), 1))])
        return np.linalg.norm(rows @ self._fit()[1].T, axis=1)

    def _fit(self) -> tuple[np.ndarray, np.ndarray]:
        if self._posterior is None:
            if self._count >= 1.25 * self._tuned_at + 4:
                self._tuned_at = self._count
                rows = np.array(self._latest)
                blocks = np.split(rows[:, :-2], np.flatnonzero(np.diff(self._block_of)) + 1, axis=1)
                level = np.outer(rows[:, -2], rows[:, -2])
                self._variances = block_variances(blocks, self._start, level, rows[:, -1])
            moments = self._moments / self._variances[-1]
            variances = np.append(self._variances[self._block_of], 1.0)
            self._posterior = solve(moments[:-1, :-1], moments[:-1, -1], variances)
        return self._posterior


def _shrinkage(count: int) -> float:
    return _DIFFICULTY_RATIO / (1 + _DIFFICULTY_RATIO * count)
