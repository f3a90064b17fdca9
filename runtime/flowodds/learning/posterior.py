"""A Gaussian process over candidates, from noisy measurements of some of them. Everything is in logits.

    value = the group's level + trust * guess + shared(views) + own + noise

`shared` is carried by a bounded number of anchors, so time and memory are linear in the measurements. Up to
that number the posterior is exact; beyond it, what the anchors miss of a candidate counts as its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flowodds.learning.arrays import Array, centred, group_means, inner, sigmoid
from flowodds.learning.kernel import Kernel, distances, likeness, typical_distance, whitening
from flowodds.learning.regression import solve
from flowodds.learning.tuning import fit_variances, misfit, tamed, true_variance

MOST_ANCHORS = 256
# A predicted level is commonly off by 1.5 logits, since it depends on the user's LLM, tasks and grader.
LEVEL_VARIANCE = 1.5**2
# The starting values of what `fit_variances` then learns. Trust starts at 1, give or take 0.4.
_TRUST_VARIANCE = 0.4**2
_OWN_SHARE = 0.15
# One misjudged prompt must not reverse all that the model knows, so a few candidates hardly move the trust.
_CANDIDATES_TO_JUDGE_TRUST = 8
# A level that is far off may be due to a part that the measured share, and that an untried candidate lacks.
SURPRISE_SHARE = 0.1
# The variance, in logits, of scores drawn at random between 0 and 1.
_RANDOM_VARIANCE = 2.5
# Parts must beat chance by these log odds to get half of their say. Real pools do so at once.
_BURDEN_OF_PROOF = 1.5


class Measurements(NamedTuple):
    """One entry per candidate and group. Values are compared only within a group, such as a run.

    Attributes:
        candidate, group: indexes. Every group up to the highest has a measurement.
        noise: the variance of `value`.
        noise_known: if not, `noise` is a floor, and half of what no view explains is taken for noise too.
        guess, doubt: the value that was predicted, and that prediction's standard deviation.
    """

    candidate: Array
    group: Array
    value: Array
    noise: Array
    noise_known: Array
    guess: Array
    doubt: Array


class Belief(NamedTuple):
    """Candidates' values, without the level. Their covariance is `loadings @ loadings.T + diag(own)`."""

    mean: Array
    loadings: Array
    own: Array

    @property
    def deviation(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", self.loadings, self.loadings) + self.own)


class Posterior(NamedTuple):
    """A Bayesian linear model on features that whiten the kernel. The last feature is the guess.

    Attributes:
        basis: [features - 1, anchors]; turns covariances with the anchors into features.
        centre, weights: [features]; the measured candidates' mean, and the posterior mean.
        root: [features, features]; `root.T @ root` is the weights' covariance.
        own_gap, own_precision: [candidates]; what the features leave unexplained, and how surely.
    """

    kernel: Kernel
    basis: Array
    centre: Array
    weights: Array
    root: Array
    own_gap: Array
    own_precision: Array
    own_variance: float
    usual_doubt: float
    surprise: float

    @property
    def trust(self) -> float:
        """The slope on the guess: 1 if it is right, 0 if it is useless, below 0 if it is reversed."""
        return 1 + float(self.weights[-1])

    def predict(self, views: Sequence[Array], guess: Array, doubt: Array, index: Array) -> Belief:
        """`index` is each candidate's place in the views that were fitted, or -1 for a new one."""
        shared, missed = _features(self.kernel, self.basis, views)
        features = np.column_stack([shared, guess - self.centre[-1]])
        precision = np.where(index < 0, 0, self.own_precision[index])
        own = self.own_variance + missed + (doubt**2 - self.usual_doubt**2).clip(0)
        kept = 1 / (1 + own * precision)
        mean = guess + np.einsum("ij,j->i", features, self.weights) + (1 - kept) * self.own_gap[index]
        features[:, :-1] -= self.centre[:-1]
        own += SURPRISE_SHARE * self.surprise**2 * (index < 0)
        return Belief(mean, inner(features, self.root) * kept[:, None], own * kept)


def fit(views: Sequence[Array], shares: Sequence[float], measured: Measurements) -> Posterior:
    """`shares` says how much each view is expected to matter, relative to the others."""
    group, noise = measured.group, measured.noise
    usual_doubt = float(np.sqrt(np.mean(measured.doubt**2)))
    gap = measured.value - measured.guess
    spread, gap_spread = (true_variance(group, one, noise, usual_doubt**2) for one in (measured.value, gap))
    variance = min(spread, gap_spread)
    weights = 1 / (variance + noise)
    values = tamed(group, measured.value, noise, weights)
    target = values - centred(group, measured.guess, weights)
    kernel, among_anchors, trust_variance, unexplained = _tune(views, shares, measured, target, variance)

    basis = whitening(among_anchors)
    shared, missed = _features(kernel, basis, views)
    weights = 1 / (noise + unexplained + missed[measured.candidate])
    features = np.column_stack([shared[measured.candidate], measured.guess])
    centre = np.average(features, axis=0, weights=weights)
    for column in features.T:
        column[:] = centred(group, column, weights)

    # Centring took the levels out. The overall one comes back as one more row, since a part that all the
    # measured candidates share may be its cause.
    level, level_weight = np.average(gap, weights=weights), 1 / (LEVEL_VARIANCE + 1 / weights.sum())
    scale = np.sqrt(np.append(weights, level_weight))
    rows = np.vstack([features, np.append(centre[:-1], 0)]).T * scale
    pull = np.einsum("ij,j->i", rows, np.append(target, level) * scale)
    learned, root = solve(inner(rows, rows), pull, np.append(np.ones(len(basis)), trust_variance))

    # The rival account is that the scores are pure chance, and teach nothing about other candidates.
    by_parts = misfit(group, target, weights) - pull @ learned - 2 * np.log(root.diagonal()).sum()
    by_chance = misfit(group, values, 1 / (noise + max(spread, _RANDOM_VARIANCE) * ~measured.noise_known))
    credit = float(sigmoid((by_chance - by_parts - np.log(trust_variance)) / 2 - _BURDEN_OF_PROOF))
    learned *= credit
    unexplained += (1 - credit) * gap_spread

    left_over = centred(group, gap, weights) - np.einsum("ij,j->i", features, learned)
    own_precision = 1 / np.where(measured.noise_known, noise, noise + unexplained / 2)
    return Posterior(
        kernel,
        basis,
        centre,
        learned,
        root,
        own_gap=group_means(measured.candidate, left_over, own_precision, len(shared)),
        own_precision=np.bincount(measured.candidate, own_precision, len(shared)),
        own_variance=unexplained * float(1 + measured.noise_known.mean()) / 2,
        usual_doubt=usual_doubt,
        surprise=float(level * LEVEL_VARIANCE * level_weight),
    )


def _tune(
    views: Sequence[Array], shares: Sequence[float], measured: Measurements, target: Array, variance: float
) -> tuple[Kernel, Array, float, float]:
    """The kernel, its matrix on the anchors, the variance of the trust, and the variance left unexplained."""
    rows = _anchor_rows(measured.noise, variance)
    anchors = [view[measured.candidate[rows]] for view in views]
    apart = [distances(view, view) for view in anchors]
    reach = np.array([typical_distance(matrix) for matrix in apart])
    alike = np.array([likeness(matrix, typical) for matrix, typical in zip(apart, reach, strict=True)], float)

    # The views in which the pool varies must explain all of its variance. The rest matter for strangers only.
    varies, variances = np.array([matrix.any() for matrix in apart]), np.array(shares, float)
    variances *= (1 - _OWN_SHARE) * variance / np.where(varies, variances[varies].sum(), variances.sum())
    group = measured.group[rows]
    guess = centred(group, measured.guess[rows], np.ones(len(rows)))
    trust_variance = _TRUST_VARIANCE * min(1, len(rows) / _CANDIDATES_TO_JUDGE_TRUST) ** 4
    fitted = fit_variances(
        np.concatenate([alike[varies], [np.outer(guess, guess), np.eye(len(rows))]]),
        np.append(variances[varies], [trust_variance, _OWN_SHARE * variance]),
        LEVEL_VARIANCE * (group[:, None] == group) + np.diag(measured.noise[rows]),
        target[rows],
    )
    variances[varies] = fitted[:-2]
    among_anchors = np.einsum("k,kij->ij", variances, alike)
    return Kernel(anchors, reach, variances), among_anchors, float(fitted[-2]), float(fitted[-1])


def _anchor_rows(noise: Array, variance: float) -> Array:
    """A fixed random sample that favours exact measurements. The most exact alone would all be alike."""
    lots = np.random.default_rng(0).exponential(size=len(noise)) * (variance + noise)
    return np.sort(np.argsort(lots)[:MOST_ANCHORS])


def _features(kernel: Kernel, basis: Array, views: Sequence[Array]) -> tuple[Array, Array]:
    """Each candidate's features, and the variance that they miss."""
    features = inner(kernel.to_anchors(views), basis)
    return features, (kernel.variance - np.einsum("ij,ij->i", features, features)).clip(0)
