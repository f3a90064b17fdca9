"""Find out whether adapting helps, on workflows whose outcomes were withheld."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flowodds.dataset import Dataset
from flowodds.learning.arrays import Array, group_means
from flowodds.learning.outcomes import Predict, predict_pairs, tabulate

# With fewer, a fold could not hold a pair to order.
LEAST_WORKFLOWS = 10
FOLDS = 5
_MOST_RIVALS = 500


class Change(NamedTuple):
    """A mean before and after adapting, and half the width of a 95% interval for their difference."""

    before: float
    after: float
    margin: float


class Check(NamedTuple):
    """`error` is in a workflow's mean score. `order` is the share of pairs in a run that are ranked right."""

    workflows: int
    error: Change
    order: Change | None


def check_adapting(
    dataset: Dataset, model: str | None, before: Predict, adapt: Callable[[Dataset], Predict]
) -> Check | None:
    """Withhold each fifth of the workflows in turn. None if there are too few to tell."""
    measured = {outcome.workflow_id for outcome in dataset.outcomes}
    # Copies of a workflow under other ids are withheld with it.
    keys = sorted({dataset.workflows[id].key for id in measured})
    if len(keys) < LEAST_WORKFLOWS:
        return None
    fold_of = {key: place % FOLDS for place, key in enumerate(keys)}
    folds = [fold_of[dataset.workflows[outcome.workflow_id].key] for outcome in dataset.outcomes]
    errors, orders = [], []
    for fold in range(FOLDS):
        kept = [outcome for outcome, own in zip(dataset.outcomes, folds, strict=True) if own != fold]
        withheld = [outcome for outcome, own in zip(dataset.outcomes, folds, strict=True) if own == fold]
        table = tabulate(replace(dataset, outcomes=withheld), model)
        pairs, unit = np.unique(np.array(table.workflow) * len(table.runs) + table.run, return_inverse=True)
        run, ones = pairs % len(table.runs), np.ones(len(unit))
        truth = group_means(unit, np.array(table.score), ones)
        predictors = (before, adapt(replace(dataset, outcomes=kept)))
        means = np.array([group_means(unit, predict_pairs(one, table)[0], ones) for one in predictors])
        errors.append(np.abs(means - truth))
        orders += [_pairs_right(means[:, run == own], truth[run == own]) for own in range(len(table.runs))]
    order = np.hstack(orders)
    # Each pair counts for both of its workflows, which doubles the standard error of their mean.
    ordering = _change(order, 2) if order.shape[1] >= LEAST_WORKFLOWS else None
    return Check(len(keys), _change(np.hstack(errors), 1), ordering)


def _pairs_right(means: Array, truth: Array) -> Array:
    """For each workflow with a rival that scored otherwise, the share of such pairs ordered right: [2, n]."""
    rivals = slice(None, None, -(-len(truth) // _MOST_RIVALS))
    better = np.sign(truth[:, None] - truth[rivals])
    agreement = (np.sign(means[:, :, None] - means[:, None, rivals]) * better).sum(axis=2)
    counts = np.abs(better).sum(axis=1)
    return 0.5 + agreement[:, counts > 0] / counts[counts > 0] / 2


def _change(values: Array, inflation: float) -> Change:
    before, after = values
    error = inflation * np.std(after - before, ddof=1) / np.sqrt(len(before))
    return Change(float(before.mean()), float(after.mean()), float(2 * error))
