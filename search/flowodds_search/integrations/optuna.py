"""Let an Optuna sampler suggest workflows, screen them with the scorer, and race the trials."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flowodds import Race, Workflow, check
from flowodds.errors import InputError
from flowodds.racing import Estimate, OutageError, Predictor, RaceResult
from flowodds_search.integrations.hosts import Entrants, import_host, require_count, require_workflow

if TYPE_CHECKING:
    from optuna import Study, Trial

# The rest of the budget is kept until every suggestion is in, when it buys the most.
_SAMPLING_SHARE = 0.5
# These learn from pruned trials, or do not learn at all.
_CONTENT_WITH_PRUNING = ("TPESampler", "RandomSampler", "GridSampler", "BruteForceSampler", "QMCSampler")


@dataclass(frozen=True)
class StudyResult:
    """The winner, which has been measured. `race` has every workflow's estimate, and what was spent."""

    params: dict[str, Any]
    workflow: Workflow
    estimate: Estimate
    race: RaceResult


def optimize(
    study: Study,
    build: Callable[[Trial], Workflow],
    tasks: Iterable[Any],
    evaluate: Callable[[Workflow, Any], float],
    *,
    budget: float,
    scorer: Predictor | None = None,
    n_trials: int = 100,
    batch: int = 10,
    keep: int | None = None,
    seed: int = 0,
    cost: Callable[[Workflow, Any], float] | None = None,
    repeats: int = 5,
    model: str | None = None,
    journal: str | os.PathLike[str] | None = None,
    workers: int = 1,
) -> StudyResult:
    """Use in place of `study.optimize`, to maximise a workflow's mean score on the tasks.

    Suggestions join one standing race, a batch at a time, and the sampler is told their estimates. Optuna
    cannot revise a finished trial, so the winner is added again at the end, with its final estimate.

    Args:
        build: turns a trial's parameters (`trial.suggest_...`) into a workflow. It may raise
            `optuna.TrialPruned` for parameters that make no sense together.
        n_trials: how many suggestions to draw. Drawing one costs no evaluation.
        keep: let only this many of a batch's unmeasured workflows be measured, the most promising ones.
            By default the race decides how much each deserves, which may be nothing.

    The other arguments are those of `flowodds.race`.

    Raises:
        OutageError: no evaluation gave a score. If outages stop the search later on, it warns and returns
            the best so far.
    """
    optuna = import_host("optuna", "optuna")
    if list(study.directions) != [optuna.study.StudyDirection.MAXIMIZE]:
        raise InputError('scores are maximised: create the study with direction="maximize"')
    batches = math.ceil(require_count(n_trials, "n_trials") / require_count(batch, "batch"))
    if keep is not None:
        require_count(keep, "keep")
    if budget == math.inf:
        raise InputError("the budget must be finite, as it is shared out among the trials")
    with Race(
        [], tasks, budget=budget, scorer=scorer, seed=seed, cost=cost, repeats=repeats, model=model,
        journal=journal,
    ) as race:  # fmt: skip
        search = _Search(optuna, study, race)
        for number in range(1, batches + 1):
            allowance = budget * _SAMPLING_SHARE * number / batches - race.spent
            try:
                search.draw(build, min(batch, n_trials - (number - 1) * batch))
                search.screen(keep)
                if search.admitted:
                    race.run(evaluate, budget=max(allowance, 0), among=search.admitted, workers=workers)
                search.tell()
            finally:
                search.abandon()
            if search.exhausted or race.result().reason == "outage":
                break
        if search.admitted and race.result().reason != "outage":
            race.run(evaluate, among=search.admitted, workers=workers)
        return search.conclude()


class _Search:
    """A study's open trials, and which of their workflows may be measured."""

    def __init__(self, optuna: Any, study: Study, race: Race) -> None:
        self._optuna, self._study, self._race = optuna, study, race
        self._states = optuna.trial.TrialState
        self._entrants = Entrants(race)
        self._prunes = isinstance(
            study.sampler, tuple(getattr(optuna.samplers, name) for name in _CONTENT_WITH_PRUNING)
        )
        self._open: list[Trial] = []
        self._indexes: list[int] = []
        self._first_trials: dict[int, Trial] = {}
        self.admitted: list[int] = []
        self.exhausted = False

    def draw(self, build: Callable[[Trial], Workflow], count: int) -> None:
        workflows = []
        for _ in range(count):
            self._open.append(trial := self._study.ask())
            try:
                workflow = require_workflow(build(trial), "build")
            except self._optuna.TrialPruned:
                self._finish(trial, self._states.PRUNED, "refused")
                continue
            if errors := [finding.message for finding in check(workflow) if finding.severity == "error"]:
                self._finish(trial, self._states.PRUNED, "broken", errors=errors)
            else:
                workflows.append(workflow)
        self._indexes = self._entrants.enter(workflows)
        for index, trial in zip(self._indexes, self._open, strict=True):
            self._first_trials.setdefault(index, trial)

    def screen(self, keep: int | None) -> None:
        """The race's estimates are the scorer's odds, corrected by every outcome so far."""
        new = [index for index in dict.fromkeys(self._indexes) if index not in self.admitted]
        if keep is not None and len(new) > keep:
            estimates = self._race.result().estimates
            new = sorted(new, key=lambda index: -estimates[index].mean)[:keep]
        self.admitted += new

    def tell(self) -> None:
        estimates = self._race.result().estimates
        for trial, index in zip(list(self._open), self._indexes, strict=True):
            estimate = estimates[index]
            if estimate.status == "set aside" or (estimate.outages and not estimate.measurements):
                self._finish(trial, self._states.FAIL, "outage")
            elif not estimate.measurements:
                status = "not yet run" if index in self.admitted else "screened out"
                self._finish(trial, self._states.PRUNED, status, predicted=estimate.predicted)
            elif self._prunes:
                # As a finished trial, an early lucky estimate could outrank the winner in `best_trial`.
                trial.report(estimate.mean, step=0)
                self._finish(trial, self._states.PRUNED, "raced", **_describe(estimate))
            else:
                self._finish(trial, self._states.COMPLETE, "raced", estimate.mean, **_describe(estimate))

    def abandon(self) -> None:
        """Leave no trial running after an error or an interrupt."""
        for trial in list(self._open):
            self._finish(trial, self._states.FAIL, "abandoned")

    def conclude(self) -> StudyResult:
        result = self._race.result()
        if result.best is None or not result.estimates[result.best].measurements:
            if result.evaluations:
                cause = f": {result.cause!r}" if result.cause else ""
                raise OutageError(
                    f"all {result.evaluations} evaluations failed{cause}", result
                ) from result.cause
            if self.admitted:
                raise InputError("the budget does not pay for one evaluation")
            raise InputError("every trial was refused or broken; see the trials' user_attrs['flowodds']")
        trial, estimate = self._first_trials[result.best], result.estimates[result.best]
        notes = {"status": "winner", "first_trial": trial.number, **_describe(estimate)}
        self._study.add_trial(
            self._optuna.trial.create_trial(
                params=trial.params,
                distributions=trial.distributions,
                value=estimate.mean,
                user_attrs={**trial.user_attrs, "flowodds": notes},
            )
        )
        return StudyResult(trial.params, self._race.candidates[result.best], estimate, result)

    def _finish(
        self, trial: Trial, state: Any, status: str, value: float | None = None, **notes: Any
    ) -> None:
        self._open.remove(trial)
        trial.set_user_attr("flowodds", {"status": status, **notes})
        try:
            self._study.tell(trial, value, state=state)
        except RuntimeError as error:
            # A sampler with nothing left calls Study.stop, which works only inside Study.optimize.
            if "Study.stop" not in str(error):
                raise
            self.exhausted = True


def _describe(estimate: Estimate) -> dict[str, Any]:
    return {
        "estimate": estimate.mean,
        "interval": [estimate.low, estimate.high],
        "measurements": estimate.measurements,
        "predicted": estimate.predicted,
    }
