"""Split scores into what is due to the candidate, to the task and to chance.

The model is logistic: `mean score = sigmoid(offset + unit's effect + task's effect)`. A score's variance is
`dispersion * p * (1 - p)`, where the dispersion is 1 for right-or-wrong scores and estimated for others.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flowodds.learning.arrays import Array, group_means, logit, sigmoid
from flowodds.learning.posterior import LEVEL_VARIANCE

# No score is taken as more exact than a mean over 10,000 right-or-wrong tasks.
_LEAST_DISPERSION = 1e-4
# Scores are squeezed by this much, so that 0 and 1 have a logit.
_MARGIN = 0.01
# Starting values: tasks differ by a logit beyond their predicted ease, whose slope is 1, give or take 0.5.
_TASK_VARIANCE = 1.0
_EASE_VARIANCE = 0.5**2
# Rivals start out half a logit apart, and each starting value counts as much as two exact measurements.
_UNIT_VARIANCE = 0.5**2
_PRIOR_COUNT = 2.0
# A fifth of one right-or-wrong outcome. It keeps a few scores that happen to agree from looking exact.
_IMAGINED_MISFIT = 0.05
_ROUNDS = 8
_LONGEST_STEP = 1.5


class Scores(NamedTuple):
    """One entry per outcome, except for `ease`, which is each task's predicted logit.

    Attributes:
        whole: the score is a whole benchmark's, so the task is only a sample and is not to be judged by it.
        weight: 1, except that the entries for a candidate's whole score add up to 1.
    """

    value: Array
    run: Array
    task: Array
    whole: Array
    weight: Array
    ease: Array


class Effects(NamedTuple):
    """`value` and `noise` measure each unit without shrinkage; `shrunk` is its posterior mean.

    A task's effect is `(ease_trust - 1) * (ease - usual_ease) + task_offsets[task]`.
    """

    value: Array
    noise: Array
    shrunk: Array
    task_offsets: Array
    ease_trust: float
    usual_ease: float


def whole_scores(value: Array, unit: Array, run: Array) -> Array:
    """Which outcomes look like a whole benchmark's score, given once or repeated on sample tasks.

    They never vary within their unit, and the rest of their run shows that single tasks do not score so.
    """
    one_value = np.zeros(unit.max() + 1)
    one_value[unit] = value
    varies = np.bincount(unit, value != one_value[unit])[unit] > 0
    fractional = (value > 0) & (value < 1)

    def in_run(flags: Array) -> Array:
        return np.bincount(run, flags)[run] > 0

    among_right_or_wrong = fractional & ~in_run(varies & fractional)
    return ~varies & np.where(in_run(varies), among_right_or_wrong, in_run(fractional))


def fit_effects(scores: Scores, offset: Array, unit: Array, *, pooled: bool) -> Effects:
    """Alternate Newton steps on the units and the tasks.

    Args:
        unit: each outcome's index among whatever is to be measured, such as candidates or runs.
        pooled: shrink the units towards their run's mean, not towards zero.
    """
    task, run, graded = scores.task, scores.run, ~scores.whole
    value = _MARGIN + (1 - 2 * _MARGIN) * scores.value
    usual_ease = float(scores.ease[task].mean())
    ease, tasks = scores.ease - usual_ease, len(scores.ease)
    run_of = np.zeros(unit.max() + 1, np.intp)
    run_of[unit] = run
    fractional = np.bincount(run, graded & (scores.value > 0) & (scores.value < 1)) > 0
    repeated = np.bincount(task, graded, tasks) > 1

    dispersion, task_variance, slope = np.ones(len(fractional)), _TASK_VARIANCE, 0.0
    unit_variance = _UNIT_VARIANCE if pooled else LEVEL_VARIANCE
    offsets, task_effects = np.zeros(tasks), np.zeros(tasks)
    start = logit(group_means(run, value, scores.weight)) - group_means(run, offset, scores.weight)
    effects = start[run_of] if pooled else np.zeros(len(run_of))
    for _ in range(_ROUNDS):
        exactness = scores.weight / np.where(graded, dispersion[run], _LEAST_DISPERSION)
        odds = sigmoid(offset + effects[unit] + task_effects[task])
        measured, information = _newton(unit, effects, value, odds, exactness)
        home = group_means(run_of, measured, 1 / (unit_variance + 1 / information))[run_of] if pooled else 0
        unit_precision = information + 1 / unit_variance
        step = (information * measured + home / unit_variance) / unit_precision - effects
        effects = effects + step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        if pooled:
            # Units that followed their own few outcomes would make chance look like a real difference.
            squares = ((effects - home) ** 2).sum() + _PRIOR_COUNT * _UNIT_VARIANCE
            unit_variance = squares / ((information / unit_precision).sum() + _PRIOR_COUNT)
        if not graded.any():
            continue

        odds = sigmoid(offset + effects[unit] + task_effects[task])
        seen, task_information = _newton(task, task_effects, value, odds, exactness * graded)
        worth = task_information / (1 + task_variance * task_information)
        # What all tasks have in common belongs to the units.
        seen -= np.average(seen - slope * ease, weights=worth)
        slope = (worth * ease * seen).sum() / ((worth * ease**2).sum() + 1 / _EASE_VARIANCE)
        learned = task_variance * worth
        step = slope * ease + learned * (seen - slope * ease) - task_effects
        task_effects = task_effects + step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        offsets = task_effects - slope * ease

        if fractional.any():
            odds = sigmoid(offset + effects[unit] + task_effects[task])
            spread = odds * (1 - odds)
            fitted = 1 / unit_precision[unit] + 1 / (task_information + 1 / task_variance)[task]
            freedom = (1 - exactness * spread * fitted).clip(0)
            misfit = np.bincount(run, graded * (value - odds) ** 2) + _IMAGINED_MISFIT
            estimate = misfit / (np.bincount(run, graded * spread * freedom) + _IMAGINED_MISFIT)
            dispersion = np.where(fractional, estimate.clip(_LEAST_DISPERSION, 1), 1)
        # A task's only outcome cannot tell its difficulty from chance.
        squares = (offsets[repeated] ** 2).sum() + _PRIOR_COUNT * _TASK_VARIANCE
        task_variance = squares / (learned[repeated].sum() + _PRIOR_COUNT)

    odds = sigmoid(offset + effects[unit] + task_effects[task])
    measured, information = _newton(unit, effects, value, odds, exactness)
    return Effects(measured, 1 / information, effects, offsets, 1 + float(slope), usual_ease)


def _newton(index: Array, effects: Array, value: Array, odds: Array, exactness: Array) -> tuple[Array, Array]:
    """Where each effect's own outcomes would put it, and the precision of that."""
    information = np.bincount(index, exactness * odds * (1 - odds), len(effects)) + 1e-9
    return effects + np.bincount(index, exactness * (value - odds), len(effects)) / information, information
