"""What a fit implies for each candidate's mean score over the tasks, and for each task's usefulness."""

from __future__ import annotations

from typing import Any

import numpy as np

from flowodds.racing.model.cells import Cells, sum_rows
from flowodds.racing.model.fit import CHUNK, Fit
from flowodds.racing.model.response import EXPECTED, likelihoods

GRADED_DISCOUNT = 0.5


class Outlook:
    """A candidate's mean is what its measured cells showed, plus what the model expects of the rest.

    Attributes:
        curves: [candidates, abilities], the mean score that each ability would imply.
        quirks: [candidates], the variance of that mean which is due to cells not yet revealed.
        split: [tasks], the variance of contenders' scores on a task: how well it tells them apart.
        hope: [tasks], the standard deviation of `split`.
        mystery: [tasks], the variance of a task's own mean score.
    """

    def __init__(self, fit: Fit, cells: Cells) -> None:
        self.fit = fit
        self.abilities, self.eases = fit.abilities.copy(), fit.eases.copy()
        size, tasks = len(self.abilities), len(self.eases)
        rows, columns, counts = cells.candidates, cells.tasks, cells.counts
        known, means = np.asarray(fit.known(counts)), cells.totals / counts
        self.expected = self.eases @ EXPECTED.T
        self.curves = np.tile(self.expected.mean(axis=0), (size, 1))
        for start in range(0, len(cells), CHUNK):
            chunk = slice(start, start + CHUNK)
            surprises = known[chunk, None] * (means[chunk, None] - self.expected[columns[chunk]])
            self.curves += sum_rows(surprises, rows[chunk], size) / tasks
        self.means = (self.abilities * self.curves).sum(axis=1)

        leading = self.abilities[self.means.argmax()] @ EXPECTED
        variance = leading * (1 - leading)
        self._powers = np.column_stack([leading, variance, variance**2])
        self._seen = np.bincount(columns, minlength=tasks)
        self._graded = np.bincount(columns, (cells.totals - cells.squares) / counts, tasks).astype(float)
        self.split, self.hope, self.mystery = self._usefulness(slice(None), *(self.eases @ self._powers).T)
        self._scale = (1 - fit.luck) / tasks**2
        self.quirks = self._scale * (self.split.sum() - np.bincount(rows, known * self.split[columns], size))
        self.quirks = np.maximum(self.quirks, 1e-12)

    def absorb(self, candidate: int, task: int, score: float, count: int, total: float) -> None:
        """Update one candidate and one task for an outcome, given what its cell held before."""
        fit, tasks = self.fit, len(self.eases)
        weight = fit.weight(count + 1) - fit.weight(count)
        table = likelihoods(np.array([weight * score, weight * (1 - score)]))[0]
        ability, ease = self.abilities[candidate], self.eases[task]
        of_ability, of_ease = table @ ease + 1e-37, ability @ table + 1e-37
        ability *= of_ability / (ability @ of_ability)
        ease *= of_ease / (ease @ of_ease)

        before, after = fit.known(count), fit.known(count + 1)
        change = after * (total + score) / (count + 1) - before * total / max(count, 1)
        self.curves[candidate] += (change - (after - before) * (EXPECTED @ ease)) / tasks
        self.means[candidate] = ability @ self.curves[candidate]
        revealed = self._scale * (after - before) * self.split[task]
        self.quirks[candidate] = max(self.quirks[candidate] - revealed, 1e-12)
        if not count:
            self._seen[task] += 1
            self._graded[task] += score * (1 - score)
        self.split[task], self.hope[task], self.mystery[task] = self._usefulness(
            task, *(ease @ self._powers).tolist()
        )

    def _usefulness(self, tasks: int | slice, mean: Any, variance: Any, square: Any) -> tuple[Any, Any, Any]:
        """`split`, `hope` and `mystery`, as arrays for a slice and as numbers for one task."""
        # A task on which everyone earns half marks looks like a coin toss, but splits nobody.
        graded = (self._graded[tasks] + variance * (1 - self.fit.dispersion)) / (self._seen[tasks] + 1)
        split = np.maximum(variance - GRADED_DISCOUNT * graded, 0.05 * variance)
        return split, abs(square - variance**2) ** 0.5, abs(mean * (1 - mean) - variance)
