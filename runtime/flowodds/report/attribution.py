"""How much of the difference between candidates is due to each of their parts.

The model is linear: a score is the task's own level, plus the effects of the candidate's parts, plus noise.
Only differences on the same task count, so a candidate that met harder tasks loses nothing by it. Effects of
one kind share a normal prior whose width is learned. That keeps a part with a few lucky scores from standing
out, and makes the intervals indifferent to how a race chose what to measure.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from flowodds.learning.arrays import Array

# How far effects of each kind spread at first, which counts as much as one exactly known effect. "design" is
# what a prompt or workflow has beyond its listed parts, and "pairing" what is special to it on one LLM.
_SPREADS = {"llm": 0.2, "step": 0.1, "sentence": 0.1, "design": 0.07, "pairing": 0.05}
# A few scores that happen to agree must not look exact, so two of coin-toss variance are imagined.
_IMAGINED_SCORES, _IMAGINED_VARIANCE = 2, 0.25
_ROUNDS = 6


class Attribution:
    """The posterior of the effects. `parts` has, for each kind, a 0-or-1 array of [candidates, parts]."""

    def __init__(self, candidate: Array, task: Array, score: Array, parts: Mapping[str, Array]) -> None:
        """There is one `score` for each pair of `candidate` and `task`, and the tasks are numbered from 0."""
        self._parts = parts
        count, meetings = len(next(iter(parts.values()))), np.bincount(task)
        met = np.zeros((len(meetings), count))
        met[task, candidate] = 1
        comparisons = np.diag(met.sum(axis=0)) - met.T @ (met / meetings[:, None])

        def within_tasks(values: Array) -> Array:
            return values - (np.bincount(task, values) / meetings)[task]

        leads, freedom = np.bincount(candidate, within_tasks(score), count), len(score) - len(meetings)
        self._variances = {kind: _SPREADS[kind] ** 2 for kind in parts}
        overlaps = {kind: has @ has.T for kind, has in parts.items()}
        misfit, fitted = within_tasks(score), 0.0
        for round_ in range(_ROUNDS):
            noise = (misfit @ misfit + _IMAGINED_SCORES * _IMAGINED_VARIANCE) / (
                max(freedom - fitted, 0) + _IMAGINED_SCORES
            )
            prior = np.sum([self._variances[kind] * overlap for kind, overlap in overlaps.items()], axis=0)
            self._information = comparisons / noise
            self._damping = np.linalg.inv(np.eye(count) + self._information @ prior)
            self._weights = self._damping @ leads / noise
            self._precision = self._damping @ self._information
            misfit = within_tasks(score - (prior @ self._weights)[candidate])
            fitted = float((prior * self._precision).sum())
            if round_ < _ROUNDS - 1:
                self._learn_variances(overlaps)
        met[task, candidate] = misfit / noise
        self._misfits = met

    def _learn_variances(self, overlaps: Mapping[str, Array]) -> None:
        for kind, variance in self._variances.items():
            effects = variance * self._parts[kind].T @ self._weights
            known = variance * float((overlaps[kind] * self._precision).sum())
            self._variances[kind] = (effects @ effects + _SPREADS[kind] ** 2) / (known + 1)

    def contrast(self, amounts: Mapping[str, Array]) -> tuple[float, float]:
        """The mean and deviation of a weighted sum of effects, given as an array for each kind in it."""
        prior = sum(self._variances[kind] * float(amount @ amount) for kind, amount in amounts.items())
        shared = np.sum(
            [self._variances[kind] * self._parts[kind] @ amount for kind, amount in amounts.items()], axis=0
        )
        variance = prior - shared @ self._precision @ shared + self._task_doubt(shared)
        return float(shared @ self._weights), float(max(variance, 0) ** 0.5)

    def alone(self, kind: str, column: int) -> tuple[float, float]:
        """The effect of one part, not shrunk: one part often matters far more than the rest of its kind."""
        has = self._parts[kind][:, column]
        precision = max(float(has @ self._precision @ has), 1e-9)
        variance = 1 / precision - self._variances[kind] + self._task_doubt(has / precision)
        return float(has @ self._weights) / precision, max(variance, 0) ** 0.5

    def _task_doubt(self, shared: Array) -> float:
        """A part may suit some tasks only, and then all that have it err together. This is what that adds."""
        influence = self._damping.T @ shared
        by_task = self._misfits @ influence
        tasks = len(by_task)
        return max(
            float(by_task @ by_task * tasks / (tasks - 1) - influence @ self._information @ influence), 0
        )


def indicators(labels: Sequence[object]) -> Array:
    """[items, distinct labels], in order of first use."""
    column = {label: at for at, label in enumerate(dict.fromkeys(labels))}
    return np.eye(len(column))[[column[label] for label in labels]]
