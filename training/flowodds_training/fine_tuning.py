"""Adapt a trained model to a user's own runs, and say whether that helped."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np

from flowodds.errors import InputError
from flowodds_training.evaluation import metrics
from flowodds_training.evaluation.holdout import HeldOut, hold_out
from flowodds_training.evaluation.splits import Fold, default_split, make_folds
from flowodds_training.evaluation.summary import ranked_runs, render, show, summarise
from flowodds_training.examples import Examples
from flowodds_training.model import Model
from flowodds_training.recipe import Recipe

BEFORE, AFTER = "before", "fine-tuned"
# Weight decay would erase whatever the new data does not touch.
_SETTINGS: dict[str, Any] = {
    **{"learning_rate": 1e-3, "weight_decay": 0.0, "averaging": 0.9, "screen_steps": 200},
    **{"epochs": 8, "patience": 3, "keep_best": "loss", "every_pair": True, "batch_size": 40},
}
_FOLDS = 3
_MIN_WORKFLOWS = 3
_RESAMPLES = 500


def fine_tuning_recipe(start: Recipe, settings: Mapping[str, str]) -> Recipe:
    names = [field.name for field in fields(Recipe)]
    if fixed := set(settings) & set(names[: names.index("epochs")]):
        raise InputError(
            f"fine-tuning cannot change {', '.join(sorted(fixed))}; add --preset to train afresh"
        )
    return start.changed(_SETTINGS).changed(settings)


def report_on_held_out(examples: Examples, start: Model, tune: Callable[[Examples], Model]) -> str:
    """Cross-validate `tune` against the model it starts from."""
    split, folds = _usable_folds(examples)
    if not folds:
        return f"Whether it helped is unknown: holding data out takes {_MIN_WORKFLOWS} distinct workflows."
    held_out = hold_out(examples, folds, lambda training, _: {AFTER: tune(training), BEFORE: start})
    lines = [
        f"Recorded outcomes, held out by {split}, with 95% intervals:",
        *map(render, summarise(held_out)),
    ]
    lines.append(_verdict("Odds (fall in log loss)", _odds_gain(held_out)))
    lines.append(_verdict("Ranking (rise in Spearman)", _ranking_gain(held_out)))
    return "\n".join(lines)


def _usable_folds(examples: Examples) -> tuple[str, list[Fold]]:
    """The strictest split whose every fold leaves enough to train on."""
    sound = ~examples.broken[examples.pair_workflow]
    for split in (default_split(examples), "workflow"):
        with suppress(InputError):
            folds = make_folds(examples, split, count=_FOLDS)
            if all(len(examples.subset(fold.train & sound).rows) >= 2 for fold in folds):
                return split, folds
    return "", []


def _odds_gain(held_out: HeldOut) -> metrics.Estimate:
    test = held_out.examples.subset(held_out.tested)
    losses = [
        metrics.log_losses(np.asarray(held_out.predictions[name].odds)[held_out.tested], test.pair_label)
        for name in (BEFORE, AFTER)
    ]
    return metrics.mean_of(test.row_mean(losses[0] - losses[1])[test.rows])


def _ranking_gain(held_out: HeldOut) -> metrics.Estimate | None:
    """Over runs where there are three or more, and otherwise over resampled workflows."""
    runs = [rows for _, rows in ranked_runs(held_out, held_out.examples.subset(held_out.tested))]
    before, after = (held_out.predictions[name].scores for name in (BEFORE, AFTER))

    def gain(rows: np.ndarray) -> float:
        measured = held_out.measured[rows]
        return metrics.spearman(after[rows], measured) - metrics.spearman(before[rows], measured)

    if not runs:
        return None
    estimate = metrics.mean_of([gain(rows) for rows in runs])
    if estimate.low is not None:
        return estimate
    random = np.random.default_rng(0)
    resampled = [np.mean([gain(random.choice(rows, len(rows))) for rows in runs]) for _ in range(_RESAMPLES)]
    return metrics.Estimate(estimate.value, *np.quantile(resampled, [0.025, 0.975]).tolist())


def _verdict(subject: str, gain: metrics.Estimate | None) -> str:
    if gain is None or gain.low is None or gain.high is None:
        return f"{subject}: too little data to tell."
    outcome = "helped" if gain.low > 0 else "made it worse" if gain.high < 0 else "made no clear difference"
    return f"{subject}: fine-tuning {outcome}, {show(gain)}."
