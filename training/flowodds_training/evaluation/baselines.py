"""Predictors that need no model."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flowodds.checks import check
from flowodds_training.examples import Examples, Indices

Predict = Callable[[Indices, Indices], np.ndarray]


class Predictor(NamedTuple):
    """`predict` takes workflow and task indices. If it does not give odds, only its order is judged."""

    predict: Predict
    gives_odds: bool = True


def baselines(training: Examples) -> dict[str, Predictor]:
    calls = np.array([workflow.llm_calls[1] for workflow in training.workflows], float)
    clean = np.array([not check(workflow) for workflow in training.workflows], float) - training.broken
    return (_lookup_tables(training) if len(training) else {}) | {
        "more LLM calls": Predictor(lambda workflows, tasks: calls[workflows], gives_odds=False),
        "check alone": Predictor(lambda workflows, tasks: clean[workflows], gives_odds=False),
    }


def _lookup_tables(training: Examples) -> dict[str, Predictor]:
    """Anything that training did not see gets the overall mean."""
    labels, graded = training.pair_label, ~training.pair_whole
    overall = float(labels[graded].mean() if graded.any() else labels.mean())

    def means(keys: Indices, values: np.ndarray, size: int) -> np.ndarray:
        counts = np.bincount(keys, minlength=size)
        return np.where(counts, np.bincount(keys, values, size) / counts.clip(1), overall)

    by_task = means(training.pair_task[graded], labels[graded], len(training.tasks))
    # A workflow's mean is taken relative to the tasks it met, so that an easy benchmark is not counted twice.
    relative = labels - by_task[training.pair_task] + overall
    by_workflow = means(training.pair_workflow, relative, len(training.workflows))
    return {
        "task mean": Predictor(lambda workflows, tasks: by_task[tasks]),
        "task + workflow mean": Predictor(lambda w, t: np.clip(by_task[t] + by_workflow[w] - overall, 0, 1)),
    }
