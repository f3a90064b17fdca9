"""Fit the parts of the model that have a closed form: task families, the linear model and the level.

Each fit adds to what the network already holds, so fine-tuning shrinks towards the earlier model.
"""

from __future__ import annotations

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from flowodds.features.hashing import FACT_BUCKETS, NGRAM_BUCKETS
from flowodds_training.examples import Examples, Indices, benchmark_of
from flowodds_training.network.ensemble import AFLOW, Ensemble, LinearModel
from flowodds_training.targets import Reals, fit_effect, merits

_RIDGE = 45.0
_AFLOW_RIDGE = 150.0
_NUMBER_GAIN = 1.5
_AFLOW_DESIGN_GAIN = 8.0  # a larger input is shrunk less
_FAMILY_GAIN = 1.2
_TASK_VOTES = 4  # a task measured a thousand times is still one example of how wording relates to difficulty
_MAX_FAMILIES = 24


def task_families(examples: Examples) -> np.ndarray:
    """Per task, a number for its benchmark. Unused tasks get -1, and the rarest benchmarks share one."""
    names = np.array([(benchmark_of(task) or "").lower() for task in examples.tasks])
    used = np.unique(examples.pair_task)
    _, family, sizes = np.unique(names[used], return_inverse=True, return_counts=True)
    families = np.full(len(names), -1)
    families[used] = np.minimum(np.argsort(np.argsort(-sizes, kind="stable"))[family], _MAX_FAMILIES - 1)
    return families


def fit_gates(network: Ensemble, examples: Examples, families: np.ndarray) -> None:
    if network.sizes.families < 2:
        return
    used = families >= 0
    classifier = LogisticRegression(C=2.0, class_weight="balanced", max_iter=500)
    classifier.fit(examples.task_features[used], families[used])
    weights = np.vstack([classifier.coef_.T, classifier.intercept_])
    _add(network.family_weights, np.hstack([-weights, weights]) / 2 if weights.shape[1] == 1 else weights)


def fit_linear_models(network: Ensemble, examples: Examples) -> None:
    rows, gates = examples.rows, _row_gates(network, examples)
    is_aflow = np.array(
        [examples.features[index].context[AFLOW] > 0 for index in examples.row_workflow[rows]]
    )
    if not is_aflow.all():
        _fit_ridge(network.linear, examples, rows[~is_aflow], gates, _RIDGE, design_gain=0.0)
    if is_aflow.any():
        _fit_ridge(
            network.aflow_linear, examples, rows[is_aflow], gates[:, :1], _AFLOW_RIDGE, _AFLOW_DESIGN_GAIN
        )


def _fit_ridge(
    model: LinearModel, examples: Examples, rows: Indices, gates: Reals, ridge: float, design_gain: float
) -> None:
    """Regress each row's merit, comparing rows only within their run."""
    features = [examples.features[index] for index in examples.row_workflow[rows]]
    facts = _matrix([f.fact_ids for f in features], [f.fact_weights for f in features], FACT_BUCKETS)
    ngrams = _matrix([f.ngram_ids for f in features], [f.ngram_weights for f in features], NGRAM_BUCKETS)
    numbers = np.array([f.numbers for f in features])
    gated = sparse.hstack([facts, numbers * _NUMBER_GAIN], format="csr")
    design = np.array([f.design for f in features])
    shared = sparse.hstack([ngrams, design * design_gain], format="csr")
    gates = gates[rows]
    gains = np.array([1.0, *[_FAMILY_GAIN] * (gates.shape[1] - 1)])
    runs = examples.row_run[rows]
    run_sizes = np.maximum(np.bincount(runs), 1)
    shape = (gated.shape[1], len(gains))

    def centre(values: Reals) -> Reals:
        return values - (np.bincount(runs, values) / run_sizes)[runs]

    def split(weights: Reals) -> tuple[Reals, Reals]:
        return weights[shared.shape[1] :].reshape(shape) * gains, weights[: shared.shape[1]]

    def predict(weights: Reals) -> Reals:
        by_family, common = split(weights)
        return centre((gated @ by_family * gates).sum(axis=1) + shared @ common)

    def transpose(values: Reals) -> Reals:
        values = centre(values)
        return np.concatenate([shared.T @ values, (gated.T @ (gates * values[:, None]) * gains).ravel()])

    held = facts @ _array(model.fact_weights) + numbers @ _array(model.number_weights)
    held_in_common = ngrams @ _array(model.ngram_weights) + design @ _array(model.design_weights)
    residual = centre(merits(examples)[rows] - (held * gates).sum(axis=1) - held_in_common[:, 0])
    operator = LinearOperator(
        (len(rows), shared.shape[1] + shape[0] * shape[1]), predict, transpose, dtype=float
    )
    by_family, common = split(lsqr(operator, residual, damp=ridge**0.5, atol=1e-4, btol=1e-4)[0])
    _add(model.fact_weights, by_family[:FACT_BUCKETS])
    _add(model.number_weights, by_family[FACT_BUCKETS:] * _NUMBER_GAIN)
    _add(model.ngram_weights, common[:NGRAM_BUCKETS, None])
    _add(model.design_weights, common[NGRAM_BUCKETS:, None] * design_gain)


def fit_level(network: Ensemble, examples: Examples, logits: Reals) -> Reals:
    """Set the general level from the task's wording and the workflow's context, given each pair's logit.

    Returns what is left per task, for the model's memory.
    """
    labels, tasks, graded = examples.pair_label, examples.pair_task, ~examples.pair_whole
    described = np.hstack([examples.task_features, _task_gates(network, examples)]).astype(np.float64)
    votes = (
        np.minimum(1, _TASK_VOTES / np.bincount(tasks[graded], minlength=len(described)).clip(1))[tasks]
        * graded
    )
    weights = np.zeros(described.shape[1])
    for _ in range(8):
        odds = expit(logits + (described @ weights)[tasks])
        slope = described.T @ np.bincount(tasks, votes * (labels - odds), len(described)) - weights
        curve = np.bincount(tasks, votes * odds * (1 - odds), len(described))
        step = np.linalg.solve((described.T * curve) @ described + np.eye(len(weights)), slope)
        weights += step / max(1.0, np.abs(described @ step).max() / 2)
    _add(network.task_level, weights)
    logits = logits + (described @ weights)[tasks]

    # Rows that share a run and a context form one observation of that context's level.
    contexts = np.array([examples.features[index].context for index in examples.row_workflow[examples.rows]])
    _, first, row_group = np.unique(
        np.column_stack([examples.row_run[examples.rows], contexts]),
        axis=0,
        return_index=True,
        return_inverse=True,
    )
    group = np.repeat(row_group.ravel(), examples.row_size[examples.rows])
    shifts = fit_effect(group, len(first), logits, labels, 3.0)
    contexts, gates = contexts[first], _row_gates(network, examples)[examples.rows[first]]
    duals = np.linalg.solve(contexts @ contexts.T * (gates @ gates.T) + np.eye(len(first)), shifts)
    _add(network.context_level, (contexts.T * duals) @ gates)
    return fit_effect(tasks[graded], len(described), (logits + shifts[group])[graded], labels[graded], 1.5)


def _task_gates(network: Ensemble, examples: Examples) -> Reals:
    return _array(network.gates(torch.from_numpy(examples.task_features).to(network.task_level.device)))


def _row_gates(network: Ensemble, examples: Examples) -> Reals:
    gates = _task_gates(network, examples)
    return np.column_stack([examples.row_mean(column[examples.pair_task]) for column in gates.T])


def _matrix(ids: list[np.ndarray], weights: list[np.ndarray], columns: int) -> sparse.csr_matrix:
    starts = np.cumsum([0, *map(len, ids)])
    return sparse.csr_matrix(
        (np.concatenate(weights).astype(float), np.concatenate(ids), starts), (len(ids), columns)
    )


def _array(tensor: torch.Tensor) -> Reals:
    return tensor.cpu().numpy().astype(np.float64)


def _add(buffer: torch.Tensor, change: Reals) -> None:
    buffer += torch.from_numpy(change).to(buffer)
