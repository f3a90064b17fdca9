"""Means, intervals and comparisons of the candidates' mean scores."""

from __future__ import annotations

import math
from functools import cached_property
from statistics import NormalDist

import numpy as np

from flowodds.learning.arrays import sigmoid
from flowodds.racing.model.cells import Cells
from flowodds.racing.model.outlook import Outlook
from flowodds.racing.model.response import ABILITY, EXPECTED, REFINE, WIDTHS, logit, softmax

Z_90 = 1.645
# The model leaves out that candidates differ in which tasks suit them, so intervals are this much wider.
CAUTION = 1.35
_FINE_WIDTHS = np.log(np.gradient(ABILITY @ REFINE))


class Summary:
    """`abilities` is one of the outlook's, [candidates, grid]."""

    def __init__(self, outlook: Outlook, cells: Cells, abilities: np.ndarray) -> None:
        self.outlook, self._cells, self._abilities = outlook, cells, abilities
        self._weights = softmax(np.log(self._abilities / WIDTHS) @ REFINE + _FINE_WIDTHS)
        self._curves = outlook.curves @ REFINE
        self.means = (self._weights * self._curves).sum(axis=1).clip(0, 1)
        steps = np.gradient(self._curves, axis=1)
        self._scatter = outlook.quirks + (self._weights * steps**2).sum(axis=1) / 12
        gaps = self._curves - self.means[:, None]
        self.deviations = np.sqrt((self._weights * gaps**2).sum(axis=1) + self._scatter)

    @cached_property
    def reported(self) -> np.ndarray:
        """[candidates, 3]: each mean and its interval, with the field's level set by the outcomes.

        The mix of tasks is slow to leave its even start, which would flatter a field that scores near 0.
        """
        values = np.column_stack([self.means, *self.intervals])
        if not len(self._cells):
            return values
        level = self.means[self._cells.candidates].mean()
        unmet = 1 - np.bincount(self._cells.candidates, minlength=len(values)) / len(self.outlook.eases)
        floor = 1e-3
        shift = logit(np.clip(level + self._level_error(), 0, 1), floor) - logit(level, floor)
        moved = (sigmoid(logit(values, floor) + shift * unmet[:, None]) * (1 + 2 * floor) - floor).clip(0, 1)
        low, high = np.minimum(values[:, 1], moved[:, 1]), np.maximum(values[:, 2], moved[:, 2])
        return np.column_stack([moved[:, 0], low, high])

    @cached_property
    def intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """90% intervals. Unlike comparisons, they include the doubt about how hard the tasks are."""
        cumulative = self._weights.cumsum(axis=1)
        rows = np.arange(len(self.means))
        below = self.means - self._curves[rows, (cumulative < 0.05).sum(axis=1)]
        above = self._curves[rows, (cumulative < 0.95).sum(axis=1)] - self.means
        rest = Z_90**2 * (self._scatter + self._task_doubt())
        low = self.means - CAUTION * np.sqrt(below**2 + rest)
        high = self.means + CAUTION * np.sqrt(above**2 + rest)
        return low.clip(0, 1), high.clip(0, 1)

    def ahead(self, first: int, second: int, margin: float) -> float:
        """The probability that the first's mean is above the second's by more than `margin`."""
        deviation = CAUTION * math.hypot(self.deviations[first], self.deviations[second])
        return NormalDist(margin, deviation).cdf(self.means[first] - self.means[second])

    def _level_error(self) -> float:
        """By how much the model underrates the tasks, judged by those that have been run."""
        cells, outlook = self._cells, self.outlook
        met = np.bincount(cells.tasks, minlength=len(outlook.eases))
        seen = np.count_nonzero(met)
        by_ease = (self._abilities @ EXPECTED)[cells.candidates]
        scores = cells.totals / cells.counts
        fitted = (by_ease * outlook.eases[cells.tasks]).sum(axis=1)
        foreseen = (by_ease * outlook.fit.ease_prior[cells.tasks]).sum(axis=1)
        of_seen = ((scores - fitted) / met[cells.tasks]).sum() * (1 - len(cells) / len(self.means) / seen)
        of_unseen = ((scores - foreseen) / met[cells.tasks]).sum() / (seen + 0.5)
        return float(of_seen + (len(met) - seen) * of_unseen) / len(met)

    def _task_doubt(self) -> np.ndarray:
        """The variance that tasks a candidate has not met add to its mean, alone and through their mix."""
        cells, mystery = self._cells, self.outlook.mystery
        known = self.outlook.fit.known(cells.counts)
        alone = mystery.sum() - np.bincount(cells.candidates, known * mystery[cells.tasks], len(self.means))
        unseen = np.bincount(cells.tasks, minlength=len(mystery)) == 0
        together = np.sqrt(mystery[unseen]).sum() ** 2 / (np.count_nonzero(~unseen) + 1)
        return (alone + together) / len(mystery) ** 2
