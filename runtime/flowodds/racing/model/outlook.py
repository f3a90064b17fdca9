"""What a fit implies for each candidate's mean score over the tasks, and for each task's usefulness."""

from __future__ import annotations

from typing import Any

import numpy as np

from flowodds.racing.model.cells import Cells, sum_rows
from flowodds.racing.model.fit import CHUNK, GRADED_SHARE, Fit
from flowodds.racing.model.response import EXPECTED, likelihoods

# Indexes of `abilities` and `means`: with what is predicted of the candidates, and from their outcomes alone.
GUIDED, PLAIN = 0, -1


class Outlook:
    """A candidate's mean is what its measured cells showed, plus what the model expects of the rest.

    Attributes:
        curves: [candidates, abilities], the mean score that each ability would imply.
        quirks: [candidates], the variance of that mean which is due to cells not yet revealed.
        split: [tasks], the variance of contenders' scores on a task: how well it tells them apart.
        mystery: [tasks], the variance of a task's own mean score.
    """

    def __init__(self, fit: Fit, cells: Cells) -> None:
        self.fit = fit
        self.abilities, self.eases = fit.abilities.copy(), fit.eases.copy()
        size, tasks = self.abilities.shape[1], len(self.eases)
        rows, columns, counts = cells.candidates, cells.tasks, cells.counts
        known, means = np.asarray(fit.known(counts)), cells.totals / counts
        self.expected = self.eases @ EXPECTED.T
        self.curves = np.tile(self.expected.mean(axis=0), (size, 1))
        for start in range(0, len(cells), CHUNK):
            chunk = slice(start, start + CHUNK)
            surprises = known[chunk, None] * (means[chunk, None] - self.expected[columns[chunk]])
            self.curves += sum_rows(surprises, rows[chunk], size) / tasks
        self.means = (self.abilities * self.curves).sum(axis=2)

        leading = self.abilities[GUIDED, self.means[GUIDED].argmax()] @ EXPECTED
        self._moments = np.column_stack([leading, leading * (1 - leading)])
        self._seen = np.bincount(columns, minlength=tasks)
        self._graded = np.bincount(columns, (cells.totals - cells.squares) / counts, tasks).astype(float)
        self.split, self.mystery = self._usefulness(slice(None), *(self.eases @ self._moments).T)
        self._scale = (1 - fit.luck) / tasks**2
        self.quirks = self._scale * (self.split.sum() - np.bincount(rows, known * self.split[columns], size))
        self.quirks = np.maximum(self.quirks, 1e-12)

    def absorb(self, candidate: int, task: int, score: float, count: int, total: float) -> None:
        """Update one candidate and one task for an outcome, given what its cell held before."""
        fit, tasks = self.fit, len(self.eases)
        weight = fit.weight(count + 1) - fit.weight(count)
        table = likelihoods(np.array([weight * score, weight * (1 - score)]))[0]
        ability, ease = self.abilities[:, candidate], self.eases[task]
        of_ability, of_ease = table @ ease + 1e-37, ability[GUIDED] @ table + 1e-37
        ability *= of_ability / (ability @ of_ability)[:, None]
        ease *= of_ease / (ease @ of_ease)

        before, after = fit.known(count), fit.known(count + 1)
        change = after * (total + score) / (count + 1) - before * total / max(count, 1)
        self.curves[candidate] += (change - (after - before) * (EXPECTED @ ease)) / tasks
        self.means[:, candidate] = ability @ self.curves[candidate]
        revealed = self._scale * (after - before) * self.split[task]
        self.quirks[candidate] = max(self.quirks[candidate] - revealed, 1e-12)
        if not count:
            self._seen[task] += 1
            self._graded[task] += score * (1 - score)
        self.split[task], self.mystery[task] = self._usefulness(task, *(ease @ self._moments).tolist())

    def deviations(self, view: int, field: np.ndarray) -> np.ndarray:
        """The standard deviations of these candidates' means, relative to each other."""
        gaps = self.curves[field] - self.means[view, field, None]
        return np.sqrt((self.abilities[view, field] * gaps**2).sum(axis=1) + self.quirks[field])

    def _usefulness(self, tasks: int | slice, mean: Any, variance: Any) -> tuple[Any, Any]:
        """`split` and `mystery`, as arrays for a slice and as numbers for one task."""
        # A task on which everyone earns half marks looks like a coin toss, but splits nobody.
        graded = (self._graded[tasks] + variance * (1 - self.fit.dispersion)) / (self._seen[tasks] + 1)
        return variance - GRADED_SHARE * np.minimum(graded, variance), abs(mean * (1 - mean) - variance)
