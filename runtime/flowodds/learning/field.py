"""What to expect of each candidate in a field of rivals, from how the others have done. All is in logits.

    value = trust * guess + shared(views) + own

A race asks this again and again, of the same candidates and with measurements that are mostly noise. So the
features are built once, and each candidate's own measurement is left for the caller to weigh exactly.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flowodds.learning.arrays import Array, inner
from flowodds.learning.kernel import Kernel, distances, typical_distance, whitening
from flowodds.learning.regression import block_variances, solve
from flowodds.learning.tuning import likely_variance

# Bounds the time of a refit, whatever the size of the field.
MOST_ANCHORS = 96
# Rivals in public pools are about this many logits apart.
SPREAD = 0.8
# The slope on a guess that has been scaled to SPREAD, before any outcome. A reversal is within one deviation.
TRUST, TRUST_DEVIATION = 0.7, 0.8
# Until outcomes say otherwise, parts explain as much as they leave.
OWN_SHARE = 0.5


class Expectation(NamedTuple):
    """Each candidate's value, given the measurements of all the others. `trust` starts at 1."""

    mean: Array
    variance: Array
    trust: float


class Field:
    """`shares` says how much each view is expected to matter. Guesses are compared only with each other."""

    def __init__(self, guess: Array, views: Sequence[Array] = (), shares: Sequence[float] = ()) -> None:
        self._guess = guess
        self._features, self._missed = _shared_features(views, shares, len(guess))

    def expect(self, value: Array, noise: Array) -> Expectation:
        """`noise` is the variance of each `value`, and infinite for a candidate that was never measured."""
        rows = np.flatnonzero(np.isfinite(noise))
        spread = likely_variance(value[rows], noise[rows], SPREAD**2)
        guess, width = self._guess, self._features.shape[1]
        if not width and not guess.any():
            return Expectation(np.zeros(len(guess)), np.full(len(guess), spread), 1.0)

        own_share = OWN_SHARE if width else 1
        variances = np.array([TRUST_DEVIATION**2, (1 - OWN_SHARE) * spread, own_share * spread])
        gap, features = value - TRUST * guess, np.column_stack([guess, self._features])
        if len(rows) > 1:
            exact = rows[np.argsort(noise[rows], kind="stable")[:MOST_ANCHORS]]
            blocks = [features[exact, :1], features[exact, 1:]]
            variances = block_variances(blocks, variances, np.diag(noise[exact]), gap[exact])
        own = variances[2] + variances[1] * self._missed
        precision = 1 / (own + noise)
        weighted = features[rows].T * np.sqrt(precision[rows])
        pull = np.einsum("ij,i->j", features, precision * gap)
        weights, root = solve(inner(weighted, weighted), pull, np.repeat(variances[:2], [1, width]))

        # Taking a candidate's own measurement out again keeps it from counting twice.
        doubt = (inner(features, root) ** 2).sum(axis=1)
        leverage = precision * doubt
        shared = (np.einsum("ij,j->i", features, weights) - leverage * gap) / (1 - leverage)
        trust = 1 + float(weights[0]) / TRUST
        return Expectation(TRUST * guess + shared, own + doubt / (1 - leverage), trust)


def _shared_features(views: Sequence[Array], shares: Sequence[float], size: int) -> tuple[Array, Array]:
    """Features whose products are the likeness of candidates, and the variance that they miss of each."""
    varied = [(view, share) for view, share in zip(views, shares, strict=True) if (view != view[:1]).any()]
    if not varied:
        return np.zeros((size, 0)), np.zeros(size)
    views, weights = [view for view, _ in varied], np.array([share for _, share in varied])
    rows = np.linspace(0, size - 1, min(size, MOST_ANCHORS)).round().astype(int)
    anchors = [view[rows] for view in views]
    reach = np.array([typical_distance(distances(view, view)) for view in anchors])
    kernel = Kernel(anchors, reach, weights / weights.sum())
    likeness = kernel.to_anchors(views)
    features = inner(likeness, whitening(likeness[rows]))
    missed = (kernel.variance - np.einsum("ij,ij->i", features, features)).clip(0)
    # What all candidates have in common cannot be told from the ease of the tasks.
    return features - features.mean(axis=0), missed
