"""Correct a scorer's predictions by the evidence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flowodds.learning import posterior
from flowodds.learning.arrays import Array, group_means, logit, sigmoid
from flowodds.learning.effects import Scores, fit_effects, whole_scores
from flowodds.learning.evidence import Evidence, name_keys, task_ease
from flowodds.learning.outcomes import Predict, Predicted, logit_doubt, task_name
from flowodds.learning.parts import SHARES, Describer, split_views
from flowodds.learning.posterior import LEVEL_VARIANCE, Measurements, Posterior
from flowodds.task import Task
from flowodds.workflow import Workflow

# However sure a model claims to be, rivals may differ by this many logits in a setting that it never saw.
_LEAST_DOUBT = 0.1
_WORKFLOWS_AT_ONCE = 1024


class Adaptation(NamedTuple):
    """A pair's logit is `level + ease_trust * ease + task's offset + trust * merit + workflow's shift`."""

    evidence: Evidence
    posterior: Posterior
    task_offsets: Array
    ease_trust: float
    level: float

    def correct(
        self,
        predicted: Predicted,
        workflows: Sequence[Workflow],
        tasks: Sequence[Task | str],
        model: str | None,
        predict: Predict,
        describer: Describer,
    ) -> tuple[Array, Array]:
        """The odds and uncertainty to give in place of the predicted ones, which came from `predict`."""
        names = [task_name(task) for task in tasks]
        ease = task_ease(predict, [text for text, _ in names])
        seen = _find(self.evidence.task_keys, name_keys(names))
        task_terms = self.level + self.ease_trust * ease + np.where(seen < 0, 0, self.task_offsets[seen])
        odds, uncertainty = np.zeros_like(predicted.odds), np.zeros_like(predicted.uncertainty)
        doubt, trust = logit_doubt(predicted), self.posterior.trust
        for start in range(0, len(workflows), _WORKFLOWS_AT_ONCE):
            rows = slice(start, start + _WORKFLOWS_AT_ONCE)
            keys, parts = describer.describe(workflows[rows], [model] * len(workflows[rows]))
            merit = logit(predicted.odds[rows]) - ease
            guess = merit.mean(axis=1, dtype=np.float64)
            known = _find(self.evidence.workflow_keys, keys)
            belief = self.posterior.predict(split_views(parts), guess, doubt[rows], known)
            logits = task_terms + trust * merit + (belief.mean - trust * guess)[:, None]
            odds[rows] = np.where(predicted.odds[rows] > 0, sigmoid(logits), 0)
            uncertainty[rows] = _in_scores(belief.deviation, odds[rows])
        return odds, uncertainty


def learn(evidence: Evidence) -> Adaptation:
    """Measure each workflow in each run, share that out by parts, and leave the rest to level and tasks."""
    runs = len(evidence.run_keys)
    pairs, unit = np.unique(evidence.workflow.astype(np.int64) * runs + evidence.run, return_inverse=True)
    workflow, run = np.divmod(pairs, runs)
    whole = evidence.whole | whole_scores(evidence.score, unit, evidence.run)
    weight = np.where(whole, 1 / np.bincount(unit)[unit], 1)
    scores = Scores(evidence.score, evidence.run, evidence.task, whole, weight, evidence.ease)
    ease = evidence.ease[evidence.task]

    units = fit_effects(scores, ease, unit, pooled=True)
    guess, views = group_means(unit, evidence.merit, weight), split_views(evidence.parts)
    noise_known, doubt = np.bincount(unit, whole) == 0, evidence.doubt.clip(_LEAST_DOUBT)
    measured = Measurements(workflow, run, units.value, units.noise, noise_known, guess, doubt[workflow])
    fitted = posterior.fit(views, SHARES, measured)

    usual = group_means(evidence.workflow, evidence.merit, weight)
    shifts = fitted.predict(views, usual, evidence.doubt, np.arange(len(usual))).mean - fitted.trust * usual
    offset = ease + fitted.trust * evidence.merit + shifts[evidence.workflow]
    rest = fit_effects(scores, offset, evidence.run, pooled=False)
    # A prediction names no run, so it gets the level of a typical one.
    level = np.average(rest.shrunk, weights=1 / (LEVEL_VARIANCE + rest.noise))
    level -= (rest.ease_trust - 1) * rest.usual_ease
    return Adaptation(evidence, fitted, rest.task_offsets, rest.ease_trust, float(level))


def _find(sorted_keys: Array, keys: Array) -> Array:
    """Each key's place, or -1."""
    places = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == keys, places, -1)


def _in_scores(deviation: Array, odds: Array) -> Array:
    """Half the range of the mean score, one deviation either way. A slope understates it near 0 and 1."""
    logits, step = logit(odds), deviation[:, None].astype(odds.dtype)
    return ((sigmoid(logits + step) - sigmoid(logits - step)) * (odds > 0)).mean(axis=1) / 2
