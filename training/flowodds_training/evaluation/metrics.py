"""Figures of merit for predicted odds and predicted rankings."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import trapezoid
from scipy.stats import rankdata

CALIBRATION_BINS = 10
_AUC_BINS = 2000
_RESAMPLES = 1000
_MIN_CLUSTERS = 3
_HALVINGS = 50


class Estimate(NamedTuple):
    """A value with its 95% bootstrap interval, where there was enough to resample."""

    value: float
    low: float | None = None
    high: float | None = None


def bootstrap(totals: np.ndarray, figure: Callable[[np.ndarray], float]) -> Estimate:
    """`totals` has a row of sums per independent cluster; `figure` computes the value from their sum."""
    value = float(figure(totals.sum(axis=0)))
    if len(totals) < _MIN_CLUSTERS:
        return Estimate(value)
    draws = np.random.default_rng(0).multinomial(
        len(totals), np.full(len(totals), 1 / len(totals)), _RESAMPLES
    )
    resampled = [figure(summed) for summed in draws @ totals]
    if np.isnan(resampled).all():
        return Estimate(value)
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    return Estimate(value, float(low), float(high))


def mean_of(values: np.ndarray | list[float]) -> Estimate:
    return bootstrap(np.column_stack([values, np.ones(len(values))]), lambda sums: sums[0] / sums[1])


def _sums(clusters: np.ndarray, bins: np.ndarray, size: int, *values: np.ndarray) -> np.ndarray:
    """Per cluster: the sum of each of `values` in each bin, side by side."""
    numbers = np.unique(clusters, return_inverse=True)[1]
    count = numbers.max() + 1
    return np.hstack(
        [np.bincount(numbers * size + bins, v, count * size).reshape(count, size) for v in values]
    )


def _mean_over(values: np.ndarray, clusters: np.ndarray) -> Estimate:
    totals = _sums(clusters, np.zeros(len(values), int), 1, values, np.ones(len(values)))
    return bootstrap(totals, lambda sums: sums[0] / sums[1])


def accuracy(odds: np.ndarray, labels: np.ndarray, clusters: np.ndarray) -> Estimate:
    return _mean_over(((odds > 0.5) == (labels >= 0.5)).astype(float), clusters)


def log_losses(odds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    odds = np.clip(odds, 1e-3, 1 - 1e-3)
    return -labels * np.log(odds) - (1 - labels) * np.log(1 - odds)


def auc(odds: np.ndarray, labels: np.ndarray, clusters: np.ndarray) -> Estimate:
    """The chance that a solved pair gets higher odds than a failed one, to within one part in 2,000."""
    bins = ((rankdata(odds, "min") - 1) * _AUC_BINS // len(odds)).astype(int)
    solved = (labels >= 0.5).astype(float)

    def figure(sums: np.ndarray) -> float:
        wins, losses = sums.reshape(2, -1)
        pairs = wins.sum() * losses.sum()
        return wins @ (losses.cumsum() - losses / 2) / pairs if pairs else np.nan

    return bootstrap(_sums(clusters, bins, _AUC_BINS, solved, 1 - solved), figure)


def calibration_bins(odds: np.ndarray) -> np.ndarray:
    return np.minimum((odds * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)


def calibration_error(odds: np.ndarray, labels: np.ndarray, clusters: np.ndarray) -> Estimate:
    """The mean gap between predicted and measured success, over ten equal bins weighted by their size."""
    totals = _sums(clusters, calibration_bins(odds), CALIBRATION_BINS, odds - labels, np.ones(len(odds)))
    return bootstrap(
        totals, lambda sums: np.abs(sums[:CALIBRATION_BINS]).sum() / sums[CALIBRATION_BINS:].sum()
    )


def spearman(predicted: np.ndarray, measured: np.ndarray) -> float:
    """0 for a constant prediction, which orders nothing."""
    first, second = rankdata(np.round(predicted, 9)), rankdata(np.round(measured, 6))
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else 0.0


def top_quarter_gain(predicted: np.ndarray, measured: np.ndarray) -> float:
    """How far the predicted top quarter scores above the mean. Ties at the edge share the places left."""
    places, predicted = -(-len(measured) // 4), np.round(predicted, 9)
    edge = np.sort(predicted)[-places]
    above, tied = predicted > edge, predicted == edge
    weights = above + tied * (places - above.sum()) / tied.sum()
    return float(weights @ measured / places - measured.mean())


def utility(predicted: np.ndarray, measured: np.ndarray, random: np.random.Generator | None = None) -> float:
    """FLORA-Bench's utility: the overlap of the true and predicted top k, integrated over every k.

    Ties keep their order in both lists, as there, which flatters tied predictions. With `random`, they don't.
    """
    count = len(measured)

    def places(values: np.ndarray) -> np.ndarray:
        ties = np.arange(count) if random is None else random.permutation(count)
        return np.argsort(np.lexsort((ties, -np.round(values, 9))))

    sizes = np.arange(1, count + 1)
    overlap = np.bincount(np.maximum(places(predicted), places(measured)), minlength=count).cumsum() / sizes
    points = np.linspace(1, count, 100)
    return float(trapezoid(np.interp(points, sizes, overlap), points) / (count - 1))


def noise_ceiling(labels: np.ndarray) -> float:
    """The Spearman that a perfect predictor would reach against these [workflows, tasks] labels.

    Two halves of the tasks agree at r; all of them have reliability 2r / (1 + r); the ceiling is its root.
    """
    random = np.random.default_rng(0)
    filled = np.where(np.isnan(labels), np.nanmean(labels, axis=0), labels)
    halves = (np.array_split(random.permutation(labels.shape[1]), 2) for _ in range(_HALVINGS))
    agreements = [spearman(filled[:, a].mean(axis=1), filled[:, b].mean(axis=1)) for a, b in halves]
    agreement = max(float(np.mean(agreements)), 0.0)
    return (2 * agreement / (1 + agreement)) ** 0.5
