"""`compare` and `Comparison`: whether a change is safe, with a guarantee that holds whenever it stops."""

from __future__ import annotations

import math
import os
import secrets
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.racing.allocation import Claim
from flowodds.racing.api import Evaluate, Race
from flowodds.racing.arguments import require_amount, require_confidence, require_list
from flowodds.racing.known import Known, match_baseline
from flowodds.racing.outages import FIRST_PAUSE, STRIKES_TO_SET_ASIDE, STRIKES_TO_STOP
from flowodds.racing.pairs import BASELINE, CANDIDATE, SIDES, Pairs
from flowodds.racing.predictor import Predictor, require_predictor
from flowodds.racing.prior import Prior, check_prior, predict_prior
from flowodds.racing.reading import Reading, read
from flowodds.racing.records import Gate, OutageError, Trial
from flowodds.storage.identity import identify
from flowodds.storage.journal import Journal


class Comparison(Race):
    """A race of two with the verdict of `compare`, whose options it takes. Read `gate` at any time.

    Drive it with `run`, `arun`, or `ask` and `tell`. The candidate has index 0, and the baseline 1.
    """

    def __init__(
        self,
        candidate: Any,
        baseline: Any,
        tasks: Iterable[Any],
        *,
        budget: float,
        margin: float = 0.02,
        confidence: float = 0.95,
        scorer: Predictor | None = None,
        seed: int = 0,
        known: Known = (),
        fixed: bool = False,
        cost: Callable[[Any, Any], float] | None = None,
        model: str | None = None,
        journal: Journal | str | os.PathLike[str] | None = None,
        name: str | None = None,
        timeout: float | None = None,
        backoff: float = FIRST_PAUSE,
    ) -> None:
        if require_amount(margin, "the margin") >= 1:
            raise InputError(f"the margin is a share, such as 0.02 for two points, and not {margin!r}")
        self._margin, self._level = float(margin), require_confidence(confidence)
        both, tasks = [candidate, baseline], require_list(tasks, "tasks")
        if not tasks:
            raise InputError("a comparison needs at least one task")
        recorded = match_baseline(known, candidate, baseline, tasks, model)
        offsets = _offsets(require_predictor(scorer), both, tasks, model)
        self._pairs = Pairs(seed, offsets, self._margin, 1 - confidence, fixed)
        self._unpaid: set[tuple[int, int, int]] = set()
        if name is None and journal is not None:
            name = (
                "compare-" + digest(*(identify(one) or secrets.token_hex() for one in both), model or "")[:12]
            )
        super().__init__(
            both,
            tasks,
            budget=budget,
            cost=cost,
            model=model,
            journal=journal,
            name=name or "compare",
            timeout=timeout,
            backoff=backoff,
        )
        earlier = [(task, read(outcome)) for task, outcome in recorded]
        journaled = self._memory.borrow(BASELINE) if self._memory else []
        # The same outcomes may come both ways, and must not count twice.
        covered = {task for task, _ in journaled}
        for task, reading in journaled + [pair for pair in earlier if pair[0] not in covered]:
            self._settle(BASELINE, task, reading, None)

    def gate(self) -> Gate:
        """The verdict so far."""
        with self._lock:
            pairs, outages = self._pairs, self._standings.outages
            ours, theirs = pairs.side(CANDIDATE), pairs.side(BASELINE)
            low, high = pairs.bounds()
            decided = pairs.verdict != "undecided"
            reason = "confident" if decided else self._reason
            return Gate(
                verdict=pairs.verdict,
                difference=math.nan if ours.mean is None or theirs.mean is None else ours.mean - theirs.mean,
                low=low,
                high=high,
                spent=self.spent,
                evaluations=self._budget.payments,
                pairs=len(pairs),
                reused=sum(
                    (side, *pairs.place(slot)) in self._unpaid
                    for slot in range(pairs.weighed)
                    for side in SIDES
                ),
                outages=outages.counts.total(),
                needed=0 if decided else self._needed(),
                reason=reason,
                margin=self._margin,
                confidence=self._level,
                candidate=ours,
                baseline=theirs,
                cause=outages.cause if reason == "outage" else None,
            )

    def _is_confident(self) -> bool:
        self._pairs.weigh(self._is_lost)
        return self._pairs.verdict != "undecided"

    def _is_lost(self, side: int, task: int) -> bool:
        """Whether the pair keeps failing while the service is up."""
        outages = self._standings.outages
        if outages.streak.pairs or self._pairs.stumbles(side, task) < STRIKES_TO_SET_ASIDE:
            return False
        return outages.failed_tasks[side].count(task) >= STRIKES_TO_SET_ASIDE

    def _is_down(self, side: int) -> bool:
        """Whether it has stopped giving outcomes, which the other side's successes would hide."""
        if self._standings.belief.measurements[side]:
            return self._pairs.lost_in_a_row[side] >= STRIKES_TO_STOP
        patience = min(STRIKES_TO_STOP, STRIKES_TO_SET_ASIDE * len(self.tasks))
        return self._standings.outages.counts[side] >= patience

    def _reserve(self, among: list[int] | None, room: float, claim: Claim | None) -> Trial | None:
        outages, pairs = self._standings.outages, self._pairs
        if outages.cause is not None and any(map(self._is_down, SIDES)):
            return self._stop("outage")
        # After an outage something untried goes first, to learn where the fault lies.
        for may_retry in (False, True) if outages.streak.pairs else (True,):
            # Otherwise it stays within a pass's length, so that a slow outcome does not use up the budget.
            end = pairs.weighed + len(self.tasks) if may_retry else self._horizon()
            for slot in range(pairs.weighed, int(min(pairs.slots, end))):
                task, repeat = pairs.place(slot)
                wanted = [side for side in SIDES if self._is_wanted(side, task, repeat)]
                if sides := [side for side in wanted if may_retry or not pairs.stumbles(side, task)]:
                    prices = {side: self._price(self.candidates[side], self.tasks[task]) for side in wanted}
                    if sum(prices.values()) > room:
                        return self._stop("budget")
                    return self._issue(sides[0], task, prices[sides[0]])
        if outages.streak.pairs and not self._pending:
            return self._stop("outage")
        return self._stop("exhausted")

    def _horizon(self) -> int:
        """Far enough ahead to pass every slot that is under way or has been run, and find a fresh one."""
        outcomes = int(self._standings.belief.measurements.max())
        return max(self._pairs.weighed, outcomes) + len(self._pending) + 2 * len(self.tasks)

    def _is_wanted(self, side: int, task: int, repeat: int) -> bool:
        """A repeat waits for the one before it. Else a fast success could take a slow failure's slot."""
        under_way = self._pending.count(side, task)
        return self._pairs.count(side, task) <= repeat and not under_way and not self._is_lost(side, task)

    def _settle(
        self, candidate: int, task: int, reading: Reading, paid: float | None, started: int | None = None
    ) -> None:
        if paid is None and reading.score is None:
            # An earlier run's outage still counts against a pass, but says nothing of the service now.
            self._pairs.note(candidate, task, reading)
            return
        super()._settle(candidate, task, reading, paid, started)
        if paid is None:
            self._unpaid.add((candidate, task, self._pairs.count(candidate, task)))
        self._pairs.note(candidate, task, reading)
        self._pairs.weigh(self._is_lost)

    def _needed(self) -> int | None:
        pairs = self._pairs
        if pairs.weighed >= pairs.slots or not math.isfinite(more := pairs.to_settle()):
            return None
        end = pairs.weighed + math.ceil(more)
        at_hand = range(pairs.weighed, min(end, self._horizon()))
        places = map(pairs.place, at_hand)
        return max(2 * math.ceil(more) - sum(pairs.count(s, t) > r for t, r in places for s in SIDES), 1)


def compare(
    candidate: Any,
    baseline: Any,
    tasks: Iterable[Any],
    evaluate: Evaluate,
    *,
    budget: float,
    margin: float = 0.02,
    confidence: float = 0.95,
    scorer: Predictor | None = None,
    seed: int = 0,
    known: Known = (),
    fixed: bool = False,
    cost: Callable[[Any, Any], float] | None = None,
    model: str | None = None,
    journal: Journal | str | os.PathLike[str] | None = None,
    workers: int = 1,
    timeout: float | None = None,
    backoff: float = FIRST_PAUSE,
) -> Gate:
    """Run both on the same tasks until the candidate is shown to be worse, or less than `margin` worse.

    A change that is `margin` worse passes, and an equal one fails, at most `1 - confidence` of the time.
    Every outage counts against a pass, since it may hide a bad score, so let `evaluate` retry what it knows
    to be the service's fault. The options that are not listed are those of `race`.

    Args:
        scorer: its predictions may shorten the comparison. They cannot make a wrong verdict likelier.
        known: recorded outcomes, as (workflow, task, score) triples or a Dataset. The baseline's are used,
            each once, in place of evaluations. List an outage among them with a score of None.
        fixed: outcomes never vary, so that one pass over the tasks settles it. The guarantee is void if
            they do vary. Without it, tasks are repeated for as long as the budget lasts.
        journal: a file to resume from. Comparisons that share it also share the baseline's outcomes.
        workers: how many evaluations run at once. At most two for each task do.

    Raises:
        OutageError: no task gave a score for both. If outages stop it later on, it warns and is undecided.
    """
    with Comparison(
        candidate,
        baseline,
        tasks,
        budget=budget,
        margin=margin,
        confidence=confidence,
        scorer=scorer,
        seed=seed,
        known=known,
        fixed=fixed,
        cost=cost,
        model=model,
        journal=journal,
        timeout=timeout,
        backoff=backoff,
    ) as comparison:
        comparison._finish(evaluate, workers)
        gate, cause = comparison.gate(), comparison._standings.outages.cause
    if not gate.pairs and cause is not None:
        raise OutageError(
            f"no task gave a score for both, in {gate.evaluations} evaluations: {cause!r}"
        ) from cause
    if gate.reason == "outage":
        warnings.warn(f"outages stopped the comparison early: {cause!r}", RuntimeWarning, stacklevel=2)
    return gate


def _offsets(scorer: Predictor | None, both: list[Any], tasks: list[Any], model: str | None) -> np.ndarray:
    """By how much more than usual each task is predicted to favour the candidate."""
    prior = check_prior(
        Prior() if scorer is None else predict_prior(scorer, both, tasks, model), 2, len(tasks)
    )
    gaps = np.zeros(len(tasks))
    if prior.odds is not None and not prior.unknown.any():
        gaps += prior.odds[CANDIDATE] - prior.odds[BASELINE]
    return gaps - gaps.mean()
