"""Reads winners and intervals off the posterior, and confidence off the measurements."""

from __future__ import annotations

import numpy as np

from flowodds.racing.allocation import Claim
from flowodds.racing.model.belief import Belief
from flowodds.racing.model.outlook import GUIDED, PLAIN
from flowodds.racing.outages import OutageWatch
from flowodds.racing.prior import CheckedPrior
from flowodds.racing.proof import Proof
from flowodds.racing.prospects import WINNER_MARGIN, Question, cheapest
from flowodds.racing.records import Estimate, Status


class Standings:
    """The belief, with who is still allowed to win."""

    def __init__(self, tasks: int, rng: np.random.Generator) -> None:
        self.belief = Belief(tasks)
        self.outages = OutageWatch()
        self.proof = Proof(self.belief.cells, self.outages, rng.permutation(tasks))
        self._entropy = int(rng.integers(2**63))
        self._proven: list[int] = []

    def add(self, prior: CheckedPrior) -> None:
        self.belief.add(prior)
        self._proven = []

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

    def leaders(self, question: Question) -> list[int]:
        """The winners, best first. A measured one always goes before one that is only predicted."""
        measured = self.belief.measurements > 0
        eligible = self.eligible()
        eligible[[index for index in self.outages.counts if not measured[index]]] = False
        if not eligible.any() or (self.outages.counts and not measured.any()):
            return []
        summary = self.belief.summary()
        floors = summary.means - WINNER_MARGIN * summary.deviations * measured
        order = np.lexsort((-floors, ~measured, ~np.isin(np.arange(len(floors)), self._proven)))
        order = order[eligible[order]]
        if question.costs is None or order[0] in self._proven:
            return order[: question.top].tolist()
        order = order[measured[order] == measured[order[0]]]
        return [int(order[cheapest(floors[order], question.costs[order], question.tolerance)])]

    def claim(self, question: Question, confidence: float) -> Claim:
        """The risk is shared between all the ways in which a loser could be taken for a winner."""
        return Claim(self.proof, -question.tolerance, (1 - confidence) / self._pairs(question.top))

    def is_proven(self, question: Question, confidence: float) -> bool:
        """Whether the leaders are shown to be the winners. If so, they stay that until others enter."""
        belief, field = self.belief, np.flatnonzero(self.eligible())
        if not len(field) or not (len(field) <= question.top or belief.measurements[field].all()):
            return False
        if not self._proven or not np.isin(self._proven, field).all():
            outlook, claim = belief.outlook(), self.claim(question, confidence)
            means = outlook.means[GUIDED, field]
            if question.costs is None:
                leaders = field[np.argsort(-means)[: question.top]].tolist()
            else:
                floors = means - WINNER_MARGIN * outlook.deviations(GUIDED, field)
                leaders = [int(field[cheapest(floors, question.costs[field], question.tolerance)])]
            holds = belief.measurements[leaders].all() and all(
                self.proof.shows(leader, rival, claim.margin, claim.risk, fixed=outlook.fit.deterministic)
                for rival in field[np.argsort(-means)].tolist()
                if rival not in leaders
                for leader in leaders
            )
            self._proven = leaders if holds else []
        return bool(self._proven)

    def confidence(self, leaders: list[int], tolerance: float) -> float:
        """The highest confidence at which it is shown that no other beats a leader by over `tolerance`."""
        if not leaders:
            return 0.0
        fixed, risk = self.belief.summary().outlook.fit.deterministic, 0.0
        pairs, others = self._pairs(len(leaders)), self.eligible()
        others[list(self.outages.set_aside)] = True
        others[leaders] = False
        for rival in np.flatnonzero(others).tolist():
            risk = max(risk, *(self.proof.risk(leader, rival, -tolerance, fixed=fixed) for leader in leaders))
            if risk * pairs >= 1:
                return 0.0
        return 1 - risk * pairs

    def duel(self, challenger: int) -> Proof:
        """Each challenger has its own order: an incumbent may owe its place to luck on an earlier one."""
        order = np.random.default_rng([self._entropy, challenger]).permutation(len(self.proof.order))
        return Proof(self.belief.cells, self.outages, order)

    def beats(self, challenger: int, incumbent: int, margin: float) -> float:
        eligible = self.eligible()
        if challenger == incumbent or not eligible[challenger]:
            return 0.0
        if not eligible[incumbent]:
            return 1.0
        return self.belief.summary(PLAIN).ahead(challenger, incumbent, margin)

    def trust(self) -> float | None:
        return self.belief.summary().outlook.fit.trust if len(self.belief.totals) else None

    def estimates(self, indexes: range | list[int]) -> tuple[Estimate, ...]:
        belief, eligible = self.belief, self.eligible()
        if not len(indexes):
            return ()
        summary = belief.report()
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

    def _pairs(self, winners: int) -> int:
        return max(winners * (int(self.eligible().sum()) - winners), 1)
