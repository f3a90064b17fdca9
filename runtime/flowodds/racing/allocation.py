"""Chooses the next evaluation: the candidate most likely to change the winner, on its most telling task."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flowodds.racing.model.belief import Belief
from flowodds.racing.model.outlook import GUIDED, PLAIN, Outlook
from flowodds.racing.proof import Proof
from flowodds.racing.prospects import Question, gains, pace

# The floor that no prediction can remove. One choice in this many is made as if there were no predictions,
# and one task in this many is the next of a random order, since a candidate may fail where its rivals do not.
FLOOR = 4
# One that does this many deviations worse on that order than the model expects gets no other tasks meanwhile.
MISFIT = 2
# Until this many repeats show how much of a score is luck, a candidate with as many outcomes repeats a task
# now and then. Otherwise a winner's good luck would pass for skill.
LUCK_CHECKS = 24
# In a large field, only this many of the most promising are weighed between refits.
SHORTLIST = 128


class Claim(NamedTuple):
    """What a race must prove before it stops: that each winner is ahead of each loser by over `margin`."""

    proof: Proof
    margin: float
    risk: float


class Situation(NamedTuple):
    """What constrains a choice.

    Attributes:
        rivals: a mask of the candidates that compete.
        pending, failed: by candidate, the tasks that are being run, and those that ended in an outage.
        charges: what each candidate typically takes from the budget, where that differs.
        remaining: how many more evaluations the race will run, or infinity if that is not known.
    """

    rivals: np.ndarray
    question: Question
    claim: Claim | None
    pending: Mapping[int, Sequence[int]]
    failed: Mapping[int, Sequence[int]]
    charges: np.ndarray | None
    remaining: float


class Allocator:
    """`places` is each task's place in a random order that all candidates share."""

    def __init__(self, belief: Belief, places: np.ndarray, repeats: int, rng: np.random.Generator) -> None:
        self._belief, self._places, self._repeats, self._rng = belief, places, repeats, rng
        self._order = np.argsort(places)
        # Near ties between tasks go by that order, so that candidates meet on the same ones.
        self._tie_break = 1 / (1 + 0.2 * places / len(places))
        self._lots = np.zeros(0)
        self._shortlists: dict[int, tuple[Outlook, np.ndarray, np.ndarray]] = {}

    def choose(
        self, situation: Situation, allowed: np.ndarray, avoided_tasks: Collection[int]
    ) -> tuple[int, int] | None:
        """The best (candidate, task) among the `allowed` candidates, or None if they have none left."""
        outlook = self._belief.outlook()
        if (entrants := len(allowed) - len(self._lots)) > 0:
            self._lots = np.append(self._lots, self._rng.random(entrants))
        turn = self._belief.cells.outcomes + sum(map(len, situation.pending.values())) + 1
        view = GUIDED if turn % FLOOR else PLAIN
        for field in self._fields(outlook, view, situation):
            values, leaders = self._values(outlook, view, field, situation)
            if situation.claim:
                rivals = field[np.argsort(-values)]
                for candidate in self._unproven(outlook, rivals, field[leaders], situation, situation.claim):
                    if allowed[candidate]:
                        task, worth = self._best_task(outlook, candidate, situation, avoided_tasks)
                        if worth:
                            return candidate, task
            values[~allowed[field]] = -1
            tasks: dict[int, int] = {}
            # A candidate that has only repeats left is worth less, and one with nothing left drops out.
            while values[place := int(values.argmax())] >= 0:
                candidate = int(field[place])
                if candidate in tasks:
                    return candidate, tasks[candidate]
                task, worth = self._best_task(outlook, candidate, situation, avoided_tasks)
                if worth == 1:
                    return candidate, task
                tasks[candidate] = task
                values[place] = values[place] * worth if worth else -1
        return None

    def _fields(self, outlook: Outlook, view: int, situation: Situation) -> Iterator[np.ndarray]:
        rivals = np.flatnonzero(situation.rivals)
        if len(rivals) > 2 * SHORTLIST and not situation.claim:
            last = self._shortlists.get(view)
            if last is None or last[0] is not outlook or not np.array_equal(last[1], rivals):
                values, leaders = self._values(outlook, view, rivals, situation)
                promising = np.argsort(-values)[: SHORTLIST + len(rivals) // 50]
                places = np.union1d(promising, [*leaders, outlook.means[view, rivals].argmax()])
                last = self._shortlists[view] = outlook, rivals, rivals[places]
            yield last[2]
        yield rivals

    def _values(
        self, outlook: Outlook, view: int, field: np.ndarray, situation: Situation
    ) -> tuple[np.ndarray, np.ndarray]:
        """What one more outcome of each is worth, and the places of those that would win now."""
        runs = self._belief.measurements[field]
        waiting = np.zeros(len(situation.rivals), int)
        for candidate, tasks in situation.pending.items():
            waiting[candidate] = len(tasks)
        waiting, question = waiting[field], situation.question
        values, leaders = gains(outlook, view, field, question, runs, waiting, self._lots[field])
        if math.isfinite(situation.remaining):
            done, rivals = int(self._belief.measurements @ situation.rivals), int(situation.rivals.sum())
            total = max(done, min(done + situation.remaining, rivals * len(self._places)))
            # Steep, and not a cap, so that there is always a choice.
            values *= (
                np.minimum(pace(rivals, question.top, done, total) / np.maximum(runs + waiting, 1), 1) ** 20
            )
        if situation.charges is not None:
            charges = situation.charges[field]
            values /= np.maximum(charges, 0.01 * charges.mean() + 1e-30)
        return values, leaders

    def _unproven(
        self, outlook: Outlook, rivals: np.ndarray, leaders: np.ndarray, situation: Situation, claim: Claim
    ) -> Iterator[int]:
        """Of each pair that is not settled, first the one that is behind in the proof's order."""
        proof, winners, fixed = claim.proof, leaders.tolist(), outlook.fit.deterministic
        for rival in rivals.tolist():
            for leader in () if rival in winners else winners:
                if not (claim.risk and proof.shows(leader, rival, claim.margin, claim.risk, fixed=fixed)):
                    yield from sorted((rival, leader), key=lambda one: self._progress(one, situation, proof))

    def _progress(self, candidate: int, situation: Situation, proof: Proof) -> float:
        slots = self._uses(candidate, situation) * float(len(proof.places)) + proof.places
        slots[list(situation.failed.get(candidate, ()))] = np.inf
        return slots.min()

    def _best_task(
        self, outlook: Outlook, candidate: int, situation: Situation, avoided: Collection[int]
    ) -> tuple[int, float]:
        """The candidate's next task, and what the candidate is still worth: 1, less, or 0."""
        fit, uses = outlook.fit, self._uses(candidate, situation)
        cells, runs = self._belief.cells, int(uses.sum())
        if situation.claim or (runs + 1) % FLOOR == 0 or self._misfits(outlook, candidate, uses):
            places = situation.claim.proof.places if situation.claim else self._places
            values = 1 / (1.0 + uses * len(places) + places)
        else:
            # The share of a cell's quirk that one more outcome reveals, relative to the first.
            odds = fit.luck / (1 - fit.luck)
            news = np.where(uses, odds**2 / ((odds + uses) * (odds + uses + 1)), 1)
            if runs >= LUCK_CHECKS > cells.outcomes - len(cells) and runs % (2 * FLOOR) == 0:
                news[uses == 1] = 2
            values = outlook.split * self._tie_break * news
        values *= uses < (1 if fit.deterministic else self._repeats)
        if failed := situation.failed.get(candidate):
            # A pair that failed once is tried again only when nothing else is left, and only once more.
            strikes = np.bincount(failed, minlength=len(values))
            values *= (strikes == 0) + 1e-9 * (strikes == 1)
            uses = uses + strikes
        if situation.claim:
            # A proof reads repeats as they arrive, so a fast success must not overtake a slow failure.
            values[list(situation.pending.get(candidate, ()))] = 0
        if avoided:
            values[list(avoided)] = 0
        task = int(values.argmax())
        if not values[task]:
            return task, 0.0
        return task, 1.0 if not uses[task] or values[uses == 0].any() else fit.luck / 2

    def _misfits(self, outlook: Outlook, candidate: int, uses: np.ndarray) -> bool:
        """Whether the chosen tasks flatter it, as they do one that solves hard tasks and fails easy ones."""
        drawn = self._order[: uses[self._order].argmin()]
        if len(drawn) < 2 or not self._belief.measurements[candidate]:
            return False
        expected = outlook.expected[drawn] @ outlook.abilities[GUIDED, candidate]
        shortfall = expected - self._belief.cells.row_scores(candidate)[0, drawn]
        return bool(np.nansum(shortfall) > MISFIT * math.sqrt(expected @ (1 - expected)))

    def _uses(self, candidate: int, situation: Situation) -> np.ndarray:
        """How often the candidate has run, or is running, on each task."""
        uses = self._belief.cells.row_counts(candidate)
        pending = situation.pending.get(candidate)
        return uses + np.bincount(pending, minlength=len(uses)) if pending else uses
