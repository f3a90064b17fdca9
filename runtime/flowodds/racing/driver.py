"""`race` and `Race`: the loops that call `evaluate`."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from flowodds.errors import InputError
from flowodds.racing.core import AskTell, require_confidence
from flowodds.racing.ledger import require_amount
from flowodds.racing.prior import Prior
from flowodds.racing.records import OutageError, RaceResult, Trial, Verdict
from flowodds.storage.journal import Journal

Evaluate = Callable[[Any, Any], float]


class Race(AskTell):
    """A race for callers who own their loop. It takes the same options as `race`, and is thread-safe.

    Drive it with `ask` and `tell`, or hand `run` and `challenge` an `evaluate` function. Candidates and
    tasks are the caller's own objects, and are named by their indexes in `candidates` and `tasks`.
    """

    def run(
        self,
        evaluate: Evaluate,
        *,
        budget: float | None = None,
        among: Sequence[int] | None = None,
        workers: int = 1,
    ) -> RaceResult:
        """Evaluate until the race stops, or until this call has used `budget` of the race's budget."""
        if among is None:
            self._drive(evaluate, None, budget, self._is_confident, workers)
        else:
            self._drive(evaluate, [self._index(index) for index in among], budget, lambda: False, workers)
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
    ) -> Verdict:
        """Measure two candidates until it is clear whether the challenger is better by over `margin`.

        The incumbent is by default the best of the others. A challenger never wins unmeasured.
        """
        require_confidence(confidence)
        challenger = self._index(challenger)
        if incumbent is None:
            others = [*self._standings.leaders(2), *range(min(2, len(self.candidates)))]
            incumbent = next((index for index in others if index != challenger), challenger)
        if (holder := self._index(incumbent)) == challenger:
            raise InputError("a challenge needs two different candidates")
        pair, before = [challenger, holder], self.spent

        def settled() -> bool:
            probability = self.beats(challenger, holder, margin=margin)
            measured = self._standings.belief.measurements[pair].all()
            return bool(measured) and max(probability, 1 - probability) >= confidence

        eligible = self._standings.eligible()
        if eligible[challenger] and not eligible[holder]:
            self._drive(evaluate, [challenger], budget, lambda: self._is_measured(challenger), 1)
        elif eligible[challenger]:
            self._drive(evaluate, pair, budget, settled, workers)
        else:
            self._stop("confident")
        with self._lock:
            probability = self.beats(challenger, holder, margin=margin)
            ours, theirs = self._standings.estimates(pair)
            wins = probability > 0.5 and ours.measurements > 0
            return Verdict(wins, probability, ours, theirs, self.spent - before, self._reason)

    def _is_measured(self, candidate: int) -> bool:
        return bool(self._standings.belief.measurements[candidate])

    def _drive(
        self,
        evaluate: Evaluate,
        among: list[int] | None,
        budget: float | None,
        settled: Callable[[], bool],
        workers: int,
    ) -> None:
        if not callable(evaluate):
            raise InputError(f"evaluate must be a function, not {type(evaluate).__name__}")
        if not isinstance(workers, int) or workers < 1:
            raise InputError(f"workers must be a whole number of 1 or more, not {workers!r}")
        limit = math.inf if budget is None else self._budget.committed + require_amount(budget, "the budget")
        if self._reason == "outage" or self._standings.outages.service_down:
            self.retry()

        def ask() -> Trial | None:
            with self._lock:
                return self._next(among, limit, settled)

        if workers == 1:
            while (trial := ask()) is not None:
                self._attempt(evaluate, trial)
            return
        # Each worker tells its own outcome, so that an interrupt here loses none.
        with ThreadPoolExecutor(workers) as pool:
            running: set[Future[None]] = set()
            while True:
                while len(running) < workers and (trial := ask()) is not None:
                    running.add(pool.submit(self._attempt, evaluate, trial))
                if not running:
                    return
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for future in finished:
                    future.result()

    def _attempt(self, evaluate: Evaluate, trial: Trial) -> None:
        outcome: float | Exception
        try:
            outcome = evaluate(trial.candidate, trial.task)
        except Exception as error:
            outcome = error
        except BaseException:
            self.cancel(trial)
            raise
        self.tell(trial, outcome)


def race(
    workflows: Iterable[Any],
    tasks: Iterable[Any],
    evaluate: Evaluate,
    *,
    budget: float,
    scorer: Any = None,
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
) -> RaceResult:
    """Find the workflow with the best mean score on the tasks, with few calls of `evaluate`.

    Args:
        evaluate: given one of the caller's workflows and one of the tasks, returns a score in [0, 1].
            When the workflow itself fails, it returns 0 or raises `CandidateCrash`. Any other exception
            or value is an outage, and never a score.
        budget: a hard cap on calls of `evaluate`, or on the sum of `cost`.
        scorer: a `Scorer`. Without one, measurements alone decide, and workflows may be any objects.
        top: how many winners to find.
        confidence: stop once it is this probable that no loser is better by more than `tolerance`.
        cost: the most that evaluating a workflow on a task can cost, in the budget's unit.
        repeats: the most times that one workflow runs on one task. Use 1 if outcomes never vary.
        model: the LLM that runs the workflows which name none.
        prior: predictions of your own, in place of the scorer's.
        journal: a file that keeps every outcome. The same call resumes from it without paying again.
        workers: how many threads call `evaluate`.

    Raises:
        OutageError: no evaluation gave a score. If outages stop the race later on, it warns and returns
            what was measured, with `reason` "outage" and the `cause`.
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
    ) as contest:
        if not contest.candidates:
            raise InputError("a race needs at least one workflow")
        contest._drive(evaluate, None, None, contest._is_confident, workers)
        # Under a smaller budget than before, what was paid for still counts.
        while contest._recall():
            pass
        result, cause = contest.result(), contest._standings.outages.cause
    if result.evaluations and not any(estimate.measurements for estimate in result.estimates):
        if cause is None:
            raise InputError(
                f"the journal's {result.evaluations} evaluations use up the budget, and none gave these "
                "workflows a score: raise the budget, or start a new journal"
            )
        raise OutageError(f"all {result.evaluations} evaluations failed: {cause!r}", result) from cause
    return _warn_of_outage(result)


def _warn_of_outage(result: RaceResult) -> RaceResult:
    if result.reason == "outage":
        warnings.warn(f"outages stopped the race early: {result.cause!r}", RuntimeWarning, stacklevel=3)
    return result
