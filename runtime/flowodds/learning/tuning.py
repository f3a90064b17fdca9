"""Decide from the measurements how much candidates differ, and which views account for it."""

from __future__ import annotations

import numpy as np

from flowodds.learning.arrays import Array, centred

# A starting value counts as much as two exact measurements: it rules at first, and soon gives way.
_PRIOR_COUNT = 2.0
_ROUNDS = 8
# The variances move together, so that full steps would overshoot.
_STEP = 0.7


def true_variance(groups: Array, values: Array, noise: Array, expected: float) -> float:
    """The variance of the values within their groups, less what the noise explains."""
    variance = expected
    for _ in range(_ROUNDS):
        weights = 1 / (variance + noise)
        freedom = 1 - weights / np.bincount(groups, weights)[groups]
        worth = (variance * weights) ** 2
        excess = (worth * (centred(groups, values, weights) ** 2 - freedom * noise)).sum()
        estimate = (max(excess, 0) + _PRIOR_COUNT * expected) / ((worth * freedom).sum() + _PRIOR_COUNT)
        variance = float(variance * (estimate / variance) ** _STEP)
    return variance


def likely_variance(values: Array, noise: Array, expected: float) -> float:
    """The variance of values around 0, where it may as well be a quarter of the expected as four times it.

    `true_variance` is slow to go below what it expects, which matters when measurements are mostly noise.
    """
    deviations = np.linspace(-3, 3, 13)
    totals = expected * 4 ** deviations[:, None] + noise
    misfits = deviations**2 + (np.log(totals) + values**2 / totals).sum(axis=1)
    return expected * 4 ** float(np.average(deviations, weights=np.exp((misfits.min() - misfits) / 2)))


def tamed(groups: Array, values: Array, noise: Array, weights: Array) -> Array:
    """Values centred in their groups, with the tails pulled in and the variance kept.

    Pools hold a few disasters, which would otherwise be all that is learned. Two clusters stay as they are.
    """
    values = centred(groups, values, weights)
    gaps = values - np.median(values)
    pulled = np.arcsinh(gaps / (np.median(np.abs(gaps)) + np.sqrt(np.median(noise)) + 1e-9))
    pulled = centred(groups, pulled, weights)
    return pulled * np.sqrt((weights * values**2).sum() / max((weights * pulled**2).sum(), 1e-12))


def misfit(groups: Array, values: Array, weights: Array) -> float:
    """Minus twice the log likelihood of independent values with these precisions, at any level per group."""
    squares = (weights * centred(groups, values, weights) ** 2).sum()
    return float(squares - np.log(weights).sum() + np.log(np.bincount(groups, weights)).sum())


def fit_variances(covariances: Array, start: Array, fixed: Array, values: Array) -> Array:
    """The weight of each covariance [count, n, n] that best explains the values, held near `start`.

    Each round compares how much of the values a covariance explains with how much it would by chance, which
    is MacKay's update of the marginal likelihood.
    """
    variances = start
    for _ in range(_ROUNDS):
        precision = np.linalg.inv(np.einsum("k,kij->ij", variances, covariances) + fixed)
        pull = np.einsum("ij,j->i", precision, values)
        explained = variances * np.einsum("kij,ij->k", covariances, np.outer(pull, pull))
        by_chance = variances * np.einsum("kij,ij->k", covariances, precision)
        ratio = (explained.clip(0) + _PRIOR_COUNT) / (by_chance.clip(0) + _PRIOR_COUNT * variances / start)
        variances = variances * ratio**_STEP
    return variances
