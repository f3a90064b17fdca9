"""What the ranking loss and the linear model aim at, and the effects that explain scores without a model."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from scipy.stats import rankdata

from flowodds_training.examples import Examples, Indices

Reals = NDArray[np.floating[Any]]
_NEWTON_STEPS = 8


def soft_logit(scores: NDArray[Any]) -> Reals:
    """A logit that stays finite at 0 and 1."""
    return logit(0.03 + 0.94 * scores)


def fit_effect(group: Indices, count: int, base: Reals, labels: NDArray[Any], spread: float) -> Reals:
    """Per group, the shift of the `base` logits that best explains the labels, under a normal prior."""
    effect = np.zeros(count)
    for _ in range(_NEWTON_STEPS):
        odds = expit(base + effect[group])
        slope = np.bincount(group, labels - odds, count) - effect / spread**2
        effect += np.clip(slope / (np.bincount(group, odds * (1 - odds), count) + spread**-2), -1, 1)
    return effect


def centred(values: Reals, group: Indices) -> Reals:
    return values - (np.bincount(group, values) / np.maximum(np.bincount(group), 1))[group]


class Targets(NamedTuple):
    offsets: Reals  # per pair
    merits: Reals  # per row


def find_targets(examples: Examples) -> Targets:
    offsets = _pair_offsets(examples)
    return Targets(offsets, _merits(examples, offsets))


def _pair_offsets(examples: Examples) -> Reals:
    """The part of each pair's logit that is due to its heat and its task, and not to the workflow."""
    labels, heats, tasks = examples.pair_label, examples.row_heat[examples.pair_row], examples.pair_task
    offsets = fit_effect(heats, heats.max() + 1, np.zeros(len(examples)), labels, 3.0)[heats]
    graded = ~examples.pair_whole
    by_task = fit_effect(tasks[graded], len(examples.tasks), offsets[graded], labels[graded], 1.5)
    return offsets + by_task[tasks] * graded


def _merits(examples: Examples, offsets: Reals) -> Reals:
    """Per row, how good it is for its heat, on roughly the logit scale.

    It blends the score with the rank: scores alone let a few broken workflows dominate, and ranks alone
    treat noise and disaster alike. Rows that met easier tasks get no credit for that.
    """
    expected = examples.row_mean(expit(offsets))
    scores = examples.row_mean(examples.pair_label)
    result = np.zeros(len(scores))
    for _, rows in examples.rows_by_heat():
        adjusted = np.clip(scores[rows] - expected[rows] + expected[rows].mean(), 0, 1).round(6)
        blend = 0.6 * soft_logit(adjusted) + 2.0 * (rankdata(adjusted) - 0.5) / len(rows)
        result[rows] = blend - blend.mean()
    return result
