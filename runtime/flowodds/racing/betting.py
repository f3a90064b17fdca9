"""Bounds on the mean of paired differences that may be read after every pair.

The test is a bet on each difference (Waudby-Smith and Ramdas, arXiv 2010.09686). If the mean is no higher
than claimed, a bet on a task drawn with replacement is at best fair. The chance that such bets ever multiply
the stake by `1 / risk` is then at most `risk`.

The first pass draws without replacement, so after a run of bad tasks the next bet is better than fair.
`FIRST_PASS_EDGE` bounds what that is worth, whenever one stops, and the target is raised by as much. Proof:
let a bet multiply the stake by 1 + x on average on a task, with x >= -0.9 and, at worst, sum(x) = 0. Give
each task a uniform time in [0, 1]. At time u, let W be the product of 1 + x so far, and s the sum of the x to
come. The stake drifts by W s / (1 - u), so the edge is at most 1 + the integral of E[W max(s, 0)] / (1 - u).
That expectation is at most 1 / e, since W <= exp(-s). Also, with z = sum((u x)^2 / (1 + u x)), E[W] is
prod(1 + u x) <= exp(-k z), where k = (y - log(1 + y)) (1 + y) / y^2 at y = -0.9 u. Weighted by W the tasks
stay independent, and s has a mean of -m = -(1 - u) z / u and a variance of at most m / u. So the expectation
is at most exp(-k z) (sqrt(m / u + m^2) - m) / 2. With the worst z for each u, the integral is 0.74.
"""

from __future__ import annotations

import math

import numpy as np

# The stake is split between these shares. Bold ones pay on a wide or steady lead, timid ones on a slim one.
BETS = np.array([0.1, 0.3, 0.45, 0.6, 0.9])[:, None]
FIRST_PASS_EDGE = 1.75
# A lead that only rounding makes is none.
_ROUNDING = 1e-9
_HALVINGS = 30


def log_gains(gaps: np.ndarray, null: np.ndarray | float, reach: float = 1.0) -> np.ndarray:
    """[bets, gaps]: what each gap, of `-reach` or more, does to each bet against a mean of `null`."""
    return np.log1p(BETS * ((gaps - null) / np.maximum(reach + null, _ROUNDING)))


class Wager:
    """The evidence that the mean gap is above `threshold`.

    It is given one pass over the tasks in a random order, and then tasks drawn with replacement.

    Args:
        offsets: for each task, the gap predicted there less the mean of those. Half of the stake goes on
            gaps less their offsets, which have the same mean and, if the predictions hold, vary less.
        fixed: each task has one gap, which never varies. What is left of the pass is then known by its
            sum, and a full pass leaves no doubt.
    """

    def __init__(self, threshold: float, risk: float, offsets: np.ndarray, *, fixed: bool = False) -> None:
        self._threshold, self._size, self._fixed = threshold, len(offsets), fixed
        self._offsets = np.array([0 * offsets, offsets] if offsets.any() else [offsets])
        self._reach = 1 + self._offsets.max(axis=1)
        self._wealth = np.zeros((len(self._offsets), len(BETS)))
        self._totals = np.zeros(len(self._offsets))
        self._target = math.log(self._wealth.size / risk * (1 if fixed else FIRST_PASS_EDGE))
        self._values: list[np.ndarray] = []

    @property
    def is_won(self) -> bool:
        return self._pays(self._wealth) or self._certain() > self._threshold + _ROUNDING

    def add(self, task: int, gap: float) -> None:
        values = gap - self._offsets[:, task]
        self._wealth += self._gains(values[:, None], self._threshold, len(self._values), self._totals)
        self._totals += values
        self._values.append(values)

    def bound(self) -> float:
        """The highest mean that is ruled out. It is above the threshold exactly if the wager is won."""
        if not self._values:
            return -1.0
        values, won = np.array(self._values).T, self.is_won
        low, high = (self._threshold + _ROUNDING / 2, 1.0) if won else (-1.0, self._threshold)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            ruled_out = self._pays(self._gains(values, middle, 0, 0 * self._totals))
            low, high = (middle, high) if ruled_out else (low, middle)
        low = max(low, self._certain())
        return low if won else min(low, self._threshold)

    def pairs_to_win(self) -> float:
        """How many more pairs it takes if the gaps go on as they have, which may be infinitely many."""
        seen = len(self._values)
        if self.is_won or not seen:
            return 0 if seen else math.inf
        growing = self._wealth[self._wealth > 0]
        pairs = (seen * (self._target - growing) / growing).min(initial=math.inf)
        if self._fixed and self._totals[0] / seen > self._threshold + _ROUNDING:
            return min(pairs, self._size - seen)
        return pairs

    def _gains(self, values: np.ndarray, mean: float, seen: int, totals: np.ndarray) -> np.ndarray:
        """[offsets, bets]: the growth over `values`, which follow `seen` others that sum to `totals`."""
        gains = []
        for row, total, reach in zip(values, totals, self._reach, strict=True):
            null: np.ndarray | float = mean + _ROUNDING
            if self._fixed:
                before = total + row.cumsum() - row
                null = (self._size * null - before) / (self._size - seen - np.arange(len(row)))
            gains.append(log_gains(row, null, reach).sum(axis=1))
        return np.array(gains)

    def _pays(self, wealth: np.ndarray) -> bool:
        return bool(np.logaddexp.reduce(wealth, axis=None) >= self._target)

    def _certain(self) -> float:
        """The mean if every gap still to come is the worst."""
        return float(self._totals[0] - (self._size - len(self._values))) / self._size if self._fixed else -1.0
