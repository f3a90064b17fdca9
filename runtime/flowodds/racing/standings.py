"""Reads winners, intervals and probabilities off the posterior."""

from __future__ import annotations

import numpy as np

from flowodds.racing.model.belief import Belief
from flowodds.racing.outages import OutageWatch
from flowodds.racing.prior import CheckedPrior
from flowodds.racing.records import Estimate, Status

# In a larger field, only this many of the closest rivals are simulated.
MOST_RIVALS = 512
# Leaders are ranked this many deviations below their means, so that a late, lucky streak does not win.
# It is less than the 1.28 by which a challenger leads once it is ahead with 90% probability.
WINNER_MARGIN = 1.25


class Standings:
    """The belief, with who is still allowed to win."""

    def __init__(self, tasks: int) -> None:
        self.belief = Belief(tasks)
        self.outages = OutageWatch()

    def add(self, prior: CheckedPrior) -> None:
        self.belief.add(prior)

    def observe(self, candidate: int, task: int, score: float) -> None:
        self.belief.observe(candidate, task, score)

    def eligible(self) -> np.ndarray:
        """A mask of the candidates that may win. Broken ones race only when there are no others."""
        broken = self.belief.hints.broken
        standing = np.ones(len(broken), bool)
        if self.outages.set_aside:
            standing[list(self.outages.set_aside)] = False
        sound = standing & ~broken
        return sound if sound.any() else standing

    def leaders(self, count: int) -> list[int]:
        """The best candidates, best first. A measured one always goes before one that is only predicted."""
        measured = self.belief.measurements > 0
        eligible = self.eligible()
        eligible[[index for index in self.outages.counts if not measured[index]]] = False
        if not eligible.any() or (self.outages.counts and not measured.any()):
            return []
        summary = self.belief.summary()
        order = np.lexsort((WINNER_MARGIN * summary.deviations * measured - summary.means, ~measured))
        return order[eligible[order]][:count].tolist()

    def confidence(self, leaders: list[int], tolerance: float) -> float:
        """The probability that no other candidate beats a leader by more than `tolerance`."""
        if not leaders:
            return 0.0
        others = self.eligible()
        others[leaders] = False
        if not others.any():
            return 1.0
        summary, rivals = self.belief.summary(), np.flatnonzero(others)
        line = summary.means[leaders].min() + tolerance
        threats = (summary.means[rivals] - line) / summary.deviations[rivals]
        nearest = rivals[np.argsort(-threats, kind="stable")[:MOST_RIVALS]]
        draws = summary.draws(np.concatenate([leaders, nearest]))
        lead = draws[:, : len(leaders)].min(axis=1) - draws[:, len(leaders) :].max(axis=1)
        return float(np.mean(lead >= -tolerance))

    def beats(self, challenger: int, incumbent: int, margin: float) -> float:
        eligible = self.eligible()
        if challenger == incumbent or not eligible[challenger]:
            return 0.0
        if not eligible[incumbent]:
            return 1.0
        draws = self.belief.summary().draws(np.array([challenger, incumbent]))
        return float(np.mean(draws[:, 0] - draws[:, 1] > margin))

    def trust(self) -> float | None:
        return self.belief.summary().outlook.fit.trust if len(self.belief.totals) else None

    def estimates(self, indexes: range | list[int]) -> tuple[Estimate, ...]:
        belief, eligible = self.belief, self.eligible()
        if not len(indexes):
            return ()
        summary = belief.summary().reported
        found = []
        for index in indexes:
            count, predicted = int(belief.measurements[index]), float(belief.hints.predicted[index])
            status: Status = "racing"
            if not eligible[index]:
                status = "set aside" if index in self.outages.set_aside else "broken"
            mean, low, high = (0.0, 0.0, 0.0) if status == "broken" and not count else summary[index].tolist()
            found.append(
                Estimate(
                    index=index,
                    mean=mean,
                    low=low,
                    high=high,
                    measurements=count,
                    measured_mean=float(belief.totals[index] / count) if count else None,
                    predicted=None if np.isnan(predicted) else predicted,
                    outages=self.outages.counts[index],
                    status=status,
                )
            )
        return tuple(found)
