"""Shows from measurements alone that one candidate is ahead of another, however often it is asked.

The tasks are put in a random order before any outcome is looked at, and that order is gone through again for
each repeat. Two candidates are compared on its longest start that both have run. So it does not matter which
other outcomes there are, why they were chosen, or which came back first.
"""

from __future__ import annotations

import math

import numpy as np

from flowodds.racing.betting import log_gains
from flowodds.racing.model.cells import Cells
from flowodds.racing.outages import OutageWatch


class Proof:
    """Claims that a candidate's mean exceeds another's by more than a margin.

    Attributes:
        order, places: the tasks in their random order, and each task's place in it.
    """

    def __init__(self, cells: Cells, outages: OutageWatch, order: np.ndarray) -> None:
        self._cells, self._outages = cells, outages
        self.order, self.places = order, np.argsort(order)
        self._kept: dict[tuple[int, int, float], float] = {}

    def risk(self, ahead: int, behind: int, margin: float, *, fixed: bool = False) -> float:
        """The chance of evidence this strong, at any time, if the claim is false.

        With outcomes that are `fixed`, two candidates that have run every task leave no doubt.
        """
        kept = self._kept.get((ahead, behind, margin), 1.0)
        gaps, complete = self._gaps(ahead, behind)
        if not len(gaps):
            return kept
        if fixed and complete:
            return float(gaps.mean() <= margin + 1e-12)
        wealth = log_gains(gaps, margin).cumsum(axis=1)
        peak = wealth.max()
        return min(kept, math.exp(-max(peak + math.log(np.exp(wealth - peak).mean(axis=0).max()), 0)))

    def shows(self, ahead: int, behind: int, margin: float, risk: float, *, fixed: bool = False) -> bool:
        """Whether the claim holds at this risk. Once it does, that is kept."""
        claim = ahead, behind, margin
        if self._kept.get(claim, 1.0) > risk:
            if (found := self.risk(*claim, fixed=fixed)) > risk:
                return False
            self._kept[claim] = found
        return True

    def _gaps(self, first: int, second: int) -> tuple[np.ndarray, bool]:
        """Paired differences up to the first that is missing, and whether they cover every task."""
        cells, outages = self._cells, self._outages
        if first not in cells.by_candidate or second not in cells.by_candidate:
            return np.zeros(0), False
        ours, theirs = cells.row_scores(first), cells.row_scores(second)
        rounds = min(len(ours), len(theirs))
        gaps = (ours[:rounds] - theirs[:rounds])[:, self.order]
        # An outage is no outcome, so it is passed over and not waited for.
        awaited = np.ones(len(self.order), bool)
        failed = [*outages.bad_tasks, *(t for c in (first, second) for t in outages.failed_tasks.get(c, ()))]
        awaited[self.places[failed]] = False
        missing = np.isnan(gaps)
        end = int(np.append(missing & awaited, True).argmax())
        return gaps.ravel()[:end][~missing.ravel()[:end]], end >= len(self.order)
