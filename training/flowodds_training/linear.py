"""Fit the parts of the model that have a closed form: task families and the linear models.

Each fit adds to what the network already holds, so fine-tuning shrinks towards the earlier model.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn.linear_model import LogisticRegression

from flowodds.features.hashing import DIALECTS, FACT_BUCKETS, NGRAM_BUCKETS
from flowodds_training.examples import Examples, Indices, benchmark_of
from flowodds_training.network.ensemble import AFLOW, GRAPH, Ensemble, LinearModel
from flowodds_training.targets import Reals, centred


class _Shrinkage(NamedTuple):
    """The ridge, and gains on some inputs: a larger input is shrunk less."""

    ridge: float
    trait_gain: float
    fact_gain: float = 1.0


_SHARED = _Shrinkage(45.0, trait_gain=0.0, fact_gain=1.7)
_FOR_AFLOW = _Shrinkage(150.0, trait_gain=8.0, fact_gain=0.5)
_FOR_GRAPHS = _Shrinkage(30.0, trait_gain=1.0, fact_gain=0.6)
_NUMBER_GAIN = 1.5
_FAMILY_GAIN = 1.2
_MAX_FAMILIES = 24


def task_families(examples: Examples) -> np.ndarray:
    """Per task, a number for its benchmark. Unused tasks get -1, and the rarest benchmarks share one.

    Where there is source code, only its benchmarks count: it is the one to have weights per family.
    """
    names = np.array([(benchmark_of(task) or "").lower() for task in examples.tasks])
    is_code = np.array([workflow.code is not None for workflow in examples.workflows])[examples.pair_workflow]
    used = np.unique(examples.pair_task[is_code] if is_code.any() else examples.pair_task)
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
    add_to(network.family_weights, np.hstack([-weights, weights]) / 2 if weights.shape[1] == 1 else weights)


def fit_linear_models(network: Ensemble, examples: Examples, merits: Reals) -> None:
    rows, gates, evenly = examples.rows, row_gates(network, examples), np.ones(len(examples.row_run))
    contexts = np.array(
        [examples.features[index].context[: len(DIALECTS)] for index in examples.row_workflow[rows]]
    )
    is_aflow, is_graph = contexts[:, AFLOW] > 0, (contexts[:, GRAPH] > 0) & (network.graph_linear is not None)
    fits = (
        (network.linear, ~is_aflow & ~is_graph, gates, evenly, _SHARED),
        (network.aflow_linear, is_aflow, gates[:, :1], evenly, _FOR_AFLOW),
        (network.graph_linear, is_graph, gates[:, :1], examples.row_weights, _FOR_GRAPHS),
    )
    for model, own, columns, weights, shrinkage in fits:
        if model is not None and own.any():
            _fit_ridge(model, examples, rows[own], columns, merits, weights, shrinkage)


def _fit_ridge(
    model: LinearModel,
    examples: Examples,
    rows: Indices,
    gates: Reals,
    merits: Reals,
    row_weights: Reals,
    shrinkage: _Shrinkage,
) -> None:
    """Regress each row's merit, comparing rows only within their heat."""
    ridge, trait_gain, fact_gain = shrinkage
    features = [examples.features[index] for index in examples.row_workflow[rows]]
    facts = _matrix([f.fact_ids for f in features], [f.fact_weights for f in features], FACT_BUCKETS)
    ngrams = _matrix([f.ngram_ids for f in features], [f.ngram_weights for f in features], NGRAM_BUCKETS)
    numbers = np.array([f.numbers for f in features])
    gated = sparse.hstack([facts * fact_gain, numbers * _NUMBER_GAIN], format="csr")
    design = np.array([getattr(f, model.traits) for f in features])
    shared = sparse.hstack([ngrams, design * trait_gain], format="csr")
    gates = gates[rows]
    gains = np.array([1.0, *[_FAMILY_GAIN] * (gates.shape[1] - 1)])
    heats, scales = examples.row_heat[rows], np.sqrt(row_weights[rows])
    shape = (gated.shape[1], len(gains))

    def centre(values: Reals) -> Reals:
        return scales * centred(values, heats)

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
    residual = centre(merits[rows] - (held * gates).sum(axis=1) - held_in_common[:, 0])
    operator = LinearOperator(
        (len(rows), shared.shape[1] + shape[0] * shape[1]), predict, transpose, dtype=float
    )
    by_family, common = split(lsqr(operator, residual, damp=ridge**0.5, atol=1e-4, btol=1e-4)[0])
    add_to(model.fact_weights, by_family[:FACT_BUCKETS] * fact_gain)
    add_to(model.number_weights, by_family[FACT_BUCKETS:] * _NUMBER_GAIN)
    add_to(model.ngram_weights, common[:NGRAM_BUCKETS, None])
    add_to(model.design_weights, common[NGRAM_BUCKETS:, None] * trait_gain)


def _task_gates(network: Ensemble, examples: Examples) -> Reals:
    return _array(network.gates(torch.from_numpy(examples.task_features).to(network.task_level.device)))


def row_gates(network: Ensemble, examples: Examples) -> Reals:
    gates = _task_gates(network, examples)
    return np.column_stack([examples.row_mean(column[examples.pair_task]) for column in gates.T])


def _matrix(ids: list[np.ndarray], weights: list[np.ndarray], columns: int) -> sparse.csr_matrix:
    starts = np.cumsum([0, *map(len, ids)])
    return sparse.csr_matrix(
        (np.concatenate(weights).astype(float), np.concatenate(ids), starts), (len(ids), columns)
    )


def _array(tensor: torch.Tensor) -> Reals:
    return tensor.cpu().numpy().astype(np.float64)


def add_to(buffer: torch.Tensor, change: Reals) -> None:
    buffer += torch.from_numpy(change).to(buffer)
