"""Chooses the next evaluation: the candidate most likely to change the winner, on its most telling task."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from flowodds.racing.model.belief import Belief
from flowodds.racing.model.outlook import Outlook
from flowodds.racing.model.response import TYPICAL

# The share of a candidate's uncertainty that the rest of the race can be expected to resolve.
REACH = 0.42
# An outcome teaches less the more a candidate already has.
FATIGUE = 0.75
# A leader's outcomes serve as the yardstick for every rival.
LEADER_BONUS = 2.3
PAIRING_BONUS = 1.0
OPTIMISM = 0.2
MYSTERY_PENALTY = 0.1
SATURATION = 0.3
REPEAT_WORTH = 0.4
ORDER_BIAS = 0.003
PACE = 1.1
SHORTLIST = 128
# A candidate unlike its rivals may fail tasks that all of them solve, so contenders also get easy ones.
SPOT_CHECK_AFTER, SPOT_CHECK_EVERY = 20, 5


@dataclass(frozen=True, eq=False)
class Situation:
    """What constrains a choice.

    Attributes:
        rivals: a mask of the candidates that compete.
        winners: how many of them are sought.
        pending, failed: by candidate, the tasks that are being run, and those that ended in an outage.
        costs: each candidate's typical cost, where costs differ.
        remaining: how many more evaluations the race will run, or infinity if that is not known.
    """

    rivals: np.ndarray
    winners: int
    pending: Mapping[int, Sequence[int]]
    failed: Mapping[int, Sequence[int]]
    costs: np.ndarray | None
    remaining: float


class Allocator:
    def __init__(self, belief: Belief, tasks: int, repeats: int, seed: int) -> None:
        self._belief, self._repeats = belief, repeats
        self._rng = np.random.default_rng(seed)
        # All candidates break ties between tasks in the same order, so that they meet on the same ones.
        self._task_order = 1 / (1 + ORDER_BIAS * self._rng.permutation(tasks) / (1 + tasks / 200))
        self._lots = np.zeros(0)
        self._shortlist: tuple[Outlook, np.ndarray, np.ndarray] | None = None

    def choose(
        self, situation: Situation, allowed: np.ndarray, avoided_tasks: Collection[int]
    ) -> tuple[int, int] | None:
        """The best (candidate, task) among the `allowed` candidates, or None if they have none left."""
        outlook = self._belief.outlook()
        if (entrants := len(allowed) - len(self._lots)) > 0:
            self._lots = np.append(self._lots, self._rng.random(entrants))
        rivals = np.flatnonzero(situation.rivals)
        fields = [rivals] if len(rivals) <= 2 * SHORTLIST else [self._shorten(outlook, situation), rivals]
        for field in fields:
            values, yardsticks = self._candidate_values(outlook, field, situation)
            values[~allowed[field]] = -1
            tasks: dict[int, int] = {}
            # A candidate that has only repeats left is worth less, and one with nothing left drops out.
            while values[place := int(values.argmax())] >= 0:
                candidate = int(field[place])
                if candidate in tasks:
                    return candidate, tasks[candidate]
                task, worth = self._best_task(outlook, candidate, yardsticks[place], situation, avoided_tasks)
                if worth == 1:
                    return candidate, task
                tasks[candidate] = task
                values[place] = values[place] * worth if worth else -1
        return None

    def _shorten(self, outlook: Outlook, situation: Situation) -> np.ndarray:
        """In a large field, only the leaders and the most promising are weighed between refits."""
        last = self._shortlist
        if last is None or last[0] is not outlook or not np.array_equal(last[1], situation.rivals):
            rivals = np.flatnonzero(situation.rivals)
            values = self._candidate_values(outlook, rivals, situation)[0]
            size = SHORTLIST + int(0.02 * len(rivals))
            leading = np.argsort(-outlook.means[rivals])[: situation.winners + 1]
            shortlist = rivals[np.union1d(np.argsort(-values)[:size], leading)]
            self._shortlist = last = outlook, situation.rivals.copy(), shortlist
        return last[2]

    def _candidate_values(
        self, outlook: Outlook, field: np.ndarray, situation: Situation
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's expected gain from crossing the line between winners and losers.

        Also returns the candidate just across that line from each.
        """
        lots = self._lots[field]
        means = outlook.means[field] + 1e-7 * lots
        order = np.argsort(-means)
        winners = max(1, min(situation.winners, len(field) - 1))
        leaders = order[:winners]
        across = np.full(len(field), leaders[-1])
        across[leaders] = order[min(winners, len(field) - 1)]
        experience = self._belief.measurements[field] + 3.0
        reach = np.full(len(field), REACH)
        if situation.pending:
            # Trials under way will settle part of the doubt, whatever their outcomes.
            waiting = np.zeros(len(situation.rivals))
            waiting[list(situation.pending)] = [len(tasks) for tasks in situation.pending.values()]
            reach *= experience / (experience + waiting[field])
            experience = experience + waiting[field]
        gaps = (means - means[across])[:, None] + reach[:, None] * (outlook.curves[field] - means[:, None])
        gaps[leaders] *= -1
        # A softplus is close to the expected positive part of a normal variable.
        blur = reach * np.sqrt(outlook.quirks[field] + 1e-7) / 1.702
        gaps /= blur[:, None]
        softplus = np.maximum(gaps, np.log1p(np.exp(np.minimum(np.maximum(gaps, -300), 30))))
        gains = np.einsum("ca,ca->c", outlook.abilities[field], softplus) * blur
        values = gains * (1 + 1e-3 * lots) / experience**FATIGUE
        values *= np.minimum(self._pace(situation) / np.maximum(experience - 3, 1), 1) ** 20
        values[leaders] *= LEADER_BONUS
        if situation.costs is not None:
            costs = situation.costs[field]
            values /= np.maximum(costs, 0.01 * costs.mean() + 1e-30)
        return values, field[across]

    def _pace(self, situation: Situation) -> float:
        """How many outcomes a survivor would have by now if the field shrank steadily over the budget.

        Holding candidates near this pace keeps an early, lucky leader from using up the budget.
        """
        finalists, rivals = situation.winners + 1, int(np.count_nonzero(situation.rivals))
        if math.isinf(situation.remaining):
            return math.inf
        done = float(self._belief.measurements @ situation.rivals)
        total = max(done, min(done + situation.remaining, rivals * len(self._task_order)))
        starters = min(0.6 * rivals, total / 4)
        if starters <= finalists:
            return math.inf
        survivors = starters * (finalists / starters) ** (done / total)
        return 2 + PACE * total / math.log(starters / finalists) * (1 / survivors - 1 / starters)

    def _best_task(
        self, outlook: Outlook, candidate: int, yardstick: int, situation: Situation, avoided: Collection[int]
    ) -> tuple[int, float]:
        """The candidate's most telling task, and what the candidate is still worth: 1, less, or 0."""
        luck, uses = outlook.fit.luck, self._uses(candidate, situation)
        values = _task_values(outlook, int(uses.sum())) * self._task_order
        values *= 1 + PAIRING_BONUS * outlook.fit.known(self._uses(int(yardstick), situation))
        values *= _repeat_worth(luck, 1 if outlook.fit.deterministic else self._repeats).take(
            uses, mode="clip"
        )
        if failed := situation.failed.get(candidate):
            # A pair that failed once is tried again only when nothing else is left, and only once more.
            strikes = np.bincount(failed, minlength=len(values))
            values *= (strikes == 0) + 1e-9 * (strikes == 1)
            uses = uses + strikes
        if avoided:
            values[list(avoided)] = 0
        task = int(values.argmax())
        if not values[task]:
            return task, 0.0
        return task, 1.0 if not uses[task] or values[uses == 0].any() else luck / 2

    def _uses(self, candidate: int, situation: Situation) -> np.ndarray:
        """How often the candidate has run, or is running, on each task."""
        uses = self._belief.cells.row_counts(candidate)
        pending = situation.pending.get(candidate)
        return uses + np.bincount(pending, minlength=len(uses)) if pending else uses


def _task_values(outlook: Outlook, runs: int) -> np.ndarray:
    """What each task would reveal about a candidate that has run `runs` times."""
    if runs >= SPOT_CHECK_AFTER and runs % SPOT_CHECK_EVERY == 0:
        return 0.1 + outlook.expected[:, TYPICAL]
    split = outlook.split
    values = (split + OPTIMISM * outlook.hope) ** 2 / (split + MYSTERY_PENALTY * outlook.mystery)
    return values / (values + SATURATION)


@lru_cache(maxsize=8)
def _repeat_worth(luck: float, repeats: int) -> np.ndarray:
    """The worth of running a cell again, by how often it has run. The last entry, 0, is for the limit."""
    odds, uses = luck / (1 - luck), np.arange(1, min(repeats, 10_000))
    return np.concatenate([[1], REPEAT_WORTH * odds**2 / ((odds + uses) * (odds + uses + 1)), [0]])
