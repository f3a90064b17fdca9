"""The posterior of a running race, kept current at a cost per outcome that does not grow."""

from __future__ import annotations

import numpy as np

from flowodds.racing.model.ability import AbilityPrior
from flowodds.racing.model.cells import Cells
from flowodds.racing.model.ease import EasePrior
from flowodds.racing.model.fit import Fit, empty_fit, refit
from flowodds.racing.model.hints import Hints
from flowodds.racing.model.outlook import GUIDED, PLAIN, Outlook
from flowodds.racing.model.response import ABILITY, WIDTHS, normalised
from flowodds.racing.model.summary import Summary
from flowodds.racing.prior import CheckedPrior

# Everything is refitted whenever the outcomes have grown by this share. Doing so more often gains nothing.
REFIT_GROWTH = 0.25
# A refit visits every candidate, so a large field waits for one more outcome for each this many.
CANDIDATES_PER_STEP = 100
# How many more times the prior on a lead counts once a field has grown. Fewer leave a simulated loop's winner
# over two points too high.
LEAD_CAUTION = 2
_OPEN_MIND = np.exp(-0.5 * ABILITY**2)


class Belief:
    """`outlook` guides the next choice and may lag a little. `summary` uses every outcome in full.

    Reading a summary changes nothing, so a race takes the same course however often it is inspected.
    """

    def __init__(self, tasks: int) -> None:
        self.cells = Cells(tasks)
        self.hints = Hints(tasks)
        self.measurements = np.zeros(0, int)
        self.totals = np.zeros(0)
        self._fit = empty_fit(tasks)
        self._fitted_outcomes = 0
        self._has_grown = False
        self._priors: tuple[AbilityPrior, EasePrior] | None = None
        self._outlook: Outlook | None = None
        self._summaries: list[Summary] = []
        self._news: list[tuple[int, int, float, int, float]] = []

    @property
    def refit_due(self) -> bool:
        interval = REFIT_GROWTH * self._fitted_outcomes + len(self.totals) / CANDIDATES_PER_STEP
        return self._outlook is None or self.cells.outcomes - self._fitted_outcomes > interval

    def add(self, prior: CheckedPrior) -> None:
        self.hints.add(prior)
        self._has_grown = self.cells.outcomes > 0
        self.measurements = np.append(self.measurements, np.zeros(prior.count, int))
        self.totals = np.append(self.totals, np.zeros(prior.count))
        self._priors = self._outlook = None
        self._summaries = []

    def observe(self, candidate: int, task: int, score: float) -> None:
        self._news.append((candidate, task, score, *self.cells.read(candidate, task)))
        self.cells.add(candidate, task, score)
        self.measurements[candidate] += 1
        self.totals[candidate] += score
        self._summaries = []

    def outlook(self) -> Outlook:
        if self._outlook is None or self.refit_due:
            self._fit, self._fitted_outcomes = self._refit(1), self.cells.outcomes
            self._outlook = Outlook(self._fit, self.cells)
        else:
            for news in self._news:
                self._outlook.absorb(*news)
        self._news.clear()
        return self._outlook

    def summary(self, view: int = GUIDED) -> Summary:
        if not self._summaries:
            outlook = Outlook(self._refit(2), self.cells)
            self._summaries = [Summary(outlook, self.cells, one) for one in outlook.abilities]
        return self._summaries[view]

    def report(self) -> np.ndarray:
        """[candidates, 3]: each mean, and an interval that holds with the predictions and without them."""
        summaries = [self.summary(GUIDED), self.summary(PLAIN)]
        outlook = summaries[0].outlook
        density = outlook.fit.ability_prior / WIDTHS
        # A few outcomes cannot show that a candidate is like the rest, so its interval does not assume that.
        alone = normalised(outlook.abilities[GUIDED] / density * _OPEN_MIND)
        summaries.append(Summary(outlook, self.cells, alone))
        if self._has_grown:
            # An optimizer's entrants descend from its leaders. So a leader stands out from this field less
            # than it would from strangers, and more of its lead is luck: the prior on a lead counts again.
            caution = (density / np.maximum.accumulate(density, axis=1)) ** LEAD_CAUTION
            summaries.insert(0, Summary(outlook, self.cells, normalised(outlook.abilities[GUIDED] * caution)))
        found = np.array([summary.reported for summary in summaries])
        return np.column_stack([found[0, :, 0], found[:, :, 1].min(axis=0), found[:, :, 2].max(axis=0)])

    def expected_scores(self, candidate: int) -> np.ndarray:
        """The candidate's expected score on each task."""
        outlook = self.summary().outlook
        scores = outlook.expected @ outlook.abilities[GUIDED, candidate]
        scores += self._affinity_slope(outlook) * self.hints.affinity(candidate)
        for task in self.cells.by_candidate.get(candidate, {}):
            count, total = self.cells.read(candidate, task)
            scores[task] += outlook.fit.known(count) * (total / count - scores[task])
        return scores.clip(0, 1)

    def _affinity_slope(self, outlook: Outlook) -> float:
        """How much of a predicted affinity came true for the last candidates measured, shrunk toward 1/2."""
        agreement, spread = 0.5, 1.0
        for candidate in list(self.cells.by_candidate)[-64:]:
            tasks, positions = map(list, zip(*self.cells.by_candidate[candidate].items(), strict=True))
            affinity = self.hints.affinity(candidate)[tasks]
            means = self.cells.totals[positions] / self.cells.counts[positions]
            agreement += affinity @ (means - outlook.expected[tasks] @ outlook.abilities[GUIDED, candidate])
            spread += affinity @ affinity
        return agreement / spread

    def _refit(self, sweeps: int) -> Fit:
        if self._priors is None:
            self._priors = AbilityPrior(self.hints), EasePrior(self.hints)
        # Many outcomes at once, as when they were recorded elsewhere, take more sweeps to settle.
        if self.cells.outcomes > (1 + 2 * REFIT_GROWTH) * self._fitted_outcomes + 8:
            sweeps += 8
        fit = self._fit
        for _ in range(sweeps):
            fit = refit(fit, self.cells, *self._priors)
        return fit
