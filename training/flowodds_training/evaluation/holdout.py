"""Collect held-out predictions, fold by fold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from flowodds.scorer import score_uncertainty
from flowodds_training.evaluation.baselines import Predictor, baselines
from flowodds_training.evaluation.splits import Fold
from flowodds_training.examples import Examples, Indices
from flowodds_training.model import Model

_COMMON = 0.8
_RANKING_TASKS = 64


@dataclass
class Predictions:
    """Odds per pair (None from a predictor that only orders), and a score and uncertainty per row."""

    odds: np.ndarray | None
    scores: np.ndarray
    uncertainty: np.ndarray | None = None


@dataclass
class HeldOut:
    """`row_fold` names the fold in which each row was tested, and `measured` is its score there."""

    examples: Examples
    tested: np.ndarray
    row_fold: np.ndarray
    measured: np.ndarray
    predictions: dict[str, Predictions] = field(default_factory=dict)


def hold_out(
    examples: Examples, folds: Sequence[Fold], train: Callable[[Examples, Fold], dict[str, Model]]
) -> HeldOut:
    """`train` gives the models to judge on one fold, by name."""
    rows = len(examples.row_run)
    result = HeldOut(
        examples, np.zeros(len(examples), bool), np.full(rows, "", object), np.full(rows, np.nan)
    )
    for fold in tqdm(folds, "Folds", disable=None if len(folds) > 1 else True, leave=False):
        training, test = examples.subset(fold.train), examples.subset(fold.test)
        models = train(training, fold)
        predictors = {name: Predictor(_odds_of(model, examples)) for name, model in models.items()}
        result.tested |= fold.test
        result.row_fold[test.rows] = fold.name
        ranked_rows, ranked_tasks = _ranking_pairs(test, result.measured)
        ranked_workflows = examples.row_workflow[ranked_rows]
        sizes = np.bincount(ranked_rows, minlength=rows)[test.rows]
        for name, (predict, gives_odds) in (predictors | baselines(training)).items():
            empty = Predictions(np.full(len(examples), np.nan) if gives_odds else None, np.full(rows, np.nan))
            found = result.predictions.setdefault(name, empty)
            if found.odds is not None:
                found.odds[fold.test] = predict(test.pair_workflow, test.pair_task)
            found.scores[test.rows] = (
                np.bincount(ranked_rows, predict(ranked_workflows, ranked_tasks), rows)[test.rows] / sizes
            )
        for name, model in models.items():
            found = result.predictions[name]
            found.uncertainty = np.full(rows, np.nan) if found.uncertainty is None else found.uncertainty
            found.uncertainty[test.rows] = _uncertainty(model, test, ranked_rows, ranked_tasks)
    return result


def _odds_of(model: Model, examples: Examples) -> Callable[[Indices, Indices], np.ndarray]:
    return lambda workflows, tasks: model.odds(examples, workflows, tasks)


def common_tasks(examples: Examples, rows: Indices) -> tuple[Indices, np.ndarray]:
    """The tasks that over 80% of these rows have, and their [rows, tasks] labels with NaN for gaps."""
    pairs = np.concatenate([examples.row_start[row] + np.arange(examples.row_size[row]) for row in rows])
    tasks, counts = np.unique(examples.pair_task[pairs], return_counts=True)
    tasks = tasks[counts > _COMMON * len(rows)]
    pairs = pairs[np.isin(examples.pair_task[pairs], tasks)]
    labels = np.full((len(rows), len(tasks)), np.nan)
    places = (
        np.searchsorted(rows, examples.pair_row[pairs]),
        np.searchsorted(tasks, examples.pair_task[pairs]),
    )
    labels[places] = examples.pair_label[pairs]
    return tasks, labels


def _ranking_pairs(test: Examples, measured: np.ndarray) -> tuple[Indices, Indices]:
    """The (row, task) pairs to rank on, sorted by row. Fills in `measured`.

    A run's rows are compared on the tasks they share, so that knowing which tasks are hard earns nothing.
    Where they share none, as in a split by row, each keeps its own.
    """
    measured[test.rows] = test.row_mean(test.pair_label)[test.rows]
    found = []
    for _, rows in test.rows_by_run():
        tasks, labels = common_tasks(test, rows)
        if len(tasks):
            covered = ~np.isnan(labels).all(axis=1)
            measured[rows[covered]] = np.nanmean(labels[covered], axis=1)
            tasks = np.random.default_rng(0).permutation(tasks)[:_RANKING_TASKS]
            found.append(np.column_stack([np.repeat(rows, len(tasks)), np.tile(tasks, len(rows))]))
        else:
            found.append(np.column_stack([test.pair_row, test.pair_task])[np.isin(test.pair_row, rows)])
    pairs = np.concatenate(found)
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    return pairs[:, 0], pairs[:, 1]


def _uncertainty(model: Model, test: Examples, rows: Indices, tasks: Indices) -> np.ndarray:
    logits, members = model.logits(test, test.row_workflow[rows], tasks)
    features = [test.features[index] for index in test.row_workflow[test.rows]]
    spreads = model.abilities(test, test.row_workflow[test.rows]).spreads
    noise = model.memory.workflow_noise(features, model.memory.unfamiliar_workflows(features), spreads)
    starts = np.searchsorted(rows, test.rows)[1:]
    parts = zip(np.split(1 / (1 + np.exp(-logits)), starts), np.split(members, starts), noise, strict=True)
    return np.array([score_uncertainty(odds[None], own.mean(axis=0)[None], sd)[0] for odds, own, sd in parts])
