"""`race` and `Race`: racing with an `evaluate` function."""

from __future__ import annotations

import os
import warnings
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from flowodds.errors import InputError
from flowodds.outcome import Outcome
from flowodds.racing.allocation import Claim
from flowodds.racing.arguments import require_confidence, require_margin
from flowodds.racing.calls import is_async
from flowodds.racing.core import AskTell
from flowodds.racing.driver import Driver, Goal
from flowodds.racing.outages import FIRST_PAUSE
from flowodds.racing.predictor import Predictor
from flowodds.racing.prior import Prior
from flowodds.racing.prospects import Question
from flowodds.racing.records import Estimate, OutageError, Preference, RaceResult, Trial, Verdict
from flowodds.storage.journal import Journal

Evaluate = Callable[[Any, Any], float | Outcome | Awaitable[float | Outcome]]


class Race(AskTell):
    """A race for callers who own their loop. It takes the same options as `race`, and is thread-safe.

    Drive it with `ask` and `tell`, or hand `run`, `arun` or `challenge` an `evaluate` function. Candidates
    and tasks are the caller's own objects, and are named by their indexes in `candidates` and `tasks`.
    """

    def run(
        self,
        evaluate: Evaluate,
        *,
        budget: float | None = None,
        among: Sequence[int] | None = None,
        workers: int = 1,
        timeout: float | None = None,
    ) -> RaceResult:
        """Evaluate until the race stops, or until this call has used `budget` of the race's budget.

        `timeout` replaces the race's own for this call.
        """
        self._drive(evaluate, self._goal(among, budget), workers, timeout)
        return _warn_of_outage(self.result())

    async def arun(
        self,
        evaluate: Evaluate,
        *,
        budget: float | None = None,
        among: Sequence[int] | None = None,
        workers: int = 1,
        timeout: float | None = None,
    ) -> RaceResult:
        """`run` inside a running loop. An async `evaluate` runs on that loop, and any other in threads.

        Cancelling it starts nothing more, and waits for the evaluations in flight, which are paid for.
        """
        await self._driver(evaluate, self._goal(among, budget), workers, timeout).arun(_on_trials(evaluate))
        return _warn_of_outage(self.result())

    def challenge(
        self,
        challenger: int,
        evaluate: Evaluate,
        *,
        incumbent: int | None = None,
        budget: float | None = None,
        confidence: float = 0.9,
        margin: float = 0.0,
        workers: int = 1,
        timeout: float | None = None,
    ) -> Verdict:
        """Measure two candidates until it is clear whether the challenger is better by over `margin`.

        The incumbent is by default the best of the others. A challenger never wins unmeasured, and a
        confident verdict rests on paired outcomes alone. Near equals never get one, so give a `budget`.
        """
        require_confidence(confidence)
        require_margin(margin)
        challenger = self._index(challenger)
        if incumbent is None:
            others = [*self._standings.leaders(Question(2)), *range(min(2, len(self.candidates)))]
            incumbent = next((index for index in others if index != challenger), challenger)
        if (holder := self._index(incumbent)) == challenger:
            raise InputError("a challenge needs two different candidates")
        pair, before = [challenger, holder], self.spent
        proof = self._standings.duel(challenger)
        shown: list[bool] = []

        def settled() -> bool:
            fixed = self._standings.belief.outlook().fit.deterministic
            if not shown and proof.shows(challenger, holder, margin, 1 - confidence, fixed=fixed):
                shown.append(True)
            elif not shown and proof.shows(holder, challenger, -margin, 1 - confidence, fixed=fixed):
                shown.append(False)
            return bool(shown)

        eligible = self._standings.eligible()
        if eligible[challenger] and not eligible[holder]:
            self._drive(
                evaluate, Goal([challenger], lambda: self._is_measured(challenger), budget), 1, timeout
            )
        elif eligible[challenger]:
            self._drive(
                evaluate, Goal(pair, settled, budget, claim=Claim(proof, margin, 0)), workers, timeout
            )
        else:
            self._stop("confident")
        with self._lock:
            probability = self.beats(challenger, holder, margin=margin)
            ours, theirs = self._estimates(pair)
            if shown and self._reason == "confident":
                probability = max(probability, confidence) if shown[0] else min(probability, 1 - confidence)
            if self._reason == "confident":
                self._stop_settled(pair)
            if self._reason == "exhausted":
                _warn_of_walkover([ours, theirs], stacklevel=3)
            wins = probability > 0.5 and ours.measurements > 0
            return Verdict(wins, probability, ours, theirs, self.spent - before, self._reason)

    def _finish(self, evaluate: Evaluate, workers: int) -> None:
        self._drive(evaluate, self._goal(None, None), workers, None)
        self.catch_up()

    def _is_measured(self, candidate: int) -> bool:
        return bool(self._standings.belief.measurements[candidate])

    def _goal(self, among: Sequence[int] | None, budget: float | None) -> Goal:
        if among is None:
            return Goal(None, self._is_confident, budget)
        return Goal([self._index(index) for index in among], budget=budget)

    def _drive(self, evaluate: Evaluate, goal: Goal, workers: int, timeout: float | None) -> None:
        self._driver(evaluate, goal, workers, timeout).run(_on_trials(evaluate))

    def _driver(self, evaluate: Evaluate, goal: Goal, workers: int, timeout: float | None) -> Driver:
        if not callable(evaluate):
            raise InputError(f"evaluate must be a function, not {type(evaluate).__name__}")
        return Driver(
            self,
            goal,
            workers=workers,
            timeout=self._timeout if timeout is None else timeout,
            backoff=self._backoff,
            may_block=not is_async(evaluate),
        )


def race(
    workflows: Iterable[Any],
    tasks: Iterable[Any],
    evaluate: Evaluate,
    *,
    budget: float,
    scorer: Predictor | None = None,
    seed: int = 0,
    top: int = 1,
    confidence: float | None = None,
    tolerance: float = 0.01,
    cost: Callable[[Any, Any], float] | None = None,
    repeats: int = 5,
    model: str | None = None,
    prior: Prior | None = None,
    journal: Journal | str | os.PathLike[str] | None = None,
    workers: int = 1,
    timeout: float | None = None,
    backoff: float = FIRST_PAUSE,
    prefer: Preference = "best",
) -> RaceResult:
    """Find the workflow with the best mean score on the tasks, with few calls of `evaluate`.

    Args:
        evaluate: given one of the caller's workflows and one of the tasks, returns a score in [0, 1]
            or an `Outcome`. It may be async. When the workflow itself fails, it returns 0 or raises
            `CandidateCrash`. Any other exception or value is an outage, and never a score.
        budget: a hard cap on calls of `evaluate`, or on the sum of `cost`.
        scorer: a `Scorer`, or a `Predictor` of your own. Without one, measurements alone decide, and
            workflows may be any objects.
        top: how many winners to find.
        confidence: stop once the outcomes show that no loser is better by more than `tolerance`. Of all
            races, a share of at most `1 - confidence` stops so on a wrong winner.
        cost: the most that evaluating a workflow on a task can cost, in the budget's unit.
        repeats: the most times that one workflow runs on one task. Use 1 if outcomes never vary.
        model: the LLM that runs the workflows which name none.
        prior: predictions of your own, in place of the scorer's.
        journal: a file that keeps every outcome. The same call resumes from it without paying again.
        workers: how many evaluations run at once.
        timeout: the seconds after which an evaluation scores 0.
        backoff: the seconds to wait after two outages in a row. Each further one doubles it.
        prefer: "cheapest" finds the cheapest workflow within `tolerance` of the best, by the costs in
            its outcomes, or else by `cost`, or else by its traced calls and their list prices.

    Raises:
        OutageError: no evaluation gave a score. If outages stop the race later on, it warns and returns
            what was measured, with `reason` "outage" and the `cause`.
        StorageError: the journal could not be written. Its `result` holds every outcome.
    """
    with Race(
        workflows,
        tasks,
        budget=budget,
        scorer=scorer,
        seed=seed,
        top=top,
        confidence=confidence,
        tolerance=tolerance,
        cost=cost,
        repeats=repeats,
        model=model,
        prior=prior,
        journal=journal,
        timeout=timeout,
        backoff=backoff,
        prefer=prefer,
    ) as contest:
        if not contest.candidates:
            raise InputError("a race needs at least one workflow")
        contest._finish(evaluate, workers)
        result, cause = contest.result(), contest._standings.outages.cause
    if result.evaluations and not any(estimate.measurements for estimate in result.estimates):
        if cause is None:
            raise InputError(
                f"the journal's {result.evaluations} evaluations use up the budget, and none gave these "
                "workflows a score: raise the budget, or start a new journal"
            )
        raise OutageError(f"all {result.evaluations} evaluations failed: {cause!r}", result) from cause
    return _warn_of_outage(result)


def _on_trials(evaluate: Evaluate) -> Callable[[Trial], Any]:
    return lambda trial: evaluate(trial.candidate, trial.task)


def _warn_of_outage(result: RaceResult) -> RaceResult:
    if result.reason == "outage":
        warnings.warn(f"outages stopped the race early: {result.cause!r}", RuntimeWarning, stacklevel=3)
    elif result.reason == "exhausted":
        _warn_of_walkover(result.estimates, stacklevel=4)
    return result


def _warn_of_walkover(estimates: Iterable[Estimate], stacklevel: int) -> None:
    if absent := [estimate.index for estimate in estimates if estimate.status == "set aside"]:
        message = f"outages set aside candidates {absent}, which were not beaten and may be better"
        warnings.warn(message, RuntimeWarning, stacklevel=stacklevel)
