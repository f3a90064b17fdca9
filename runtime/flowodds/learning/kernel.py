"""How alike candidates are, one view at a time.

A view is a matrix with a row per candidate, such as an embedding or a sketch of its sentences. Only a row's
direction counts. Candidates that lack a view have a row of zeros, and are alike in that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flowodds.learning.arrays import Array, inner

# The correlation of a typical pair is exp(-0.5). On prompt pools, anything from 0.1 to 1 ranks about as well.
_DECAY = 0.5
# Makes a view's variance the one that it causes within the pool, without the part that all share.
_HEIGHT = 1 / (1 - np.exp(-_DECAY))
_ROUNDING = 1e-5
_ROWS_AT_ONCE = 512


class Kernel(NamedTuple):
    """A covariance between any candidate and a few measured ones, the anchors.

    Attributes:
        anchors: the anchors' rows in each view.
        reach: [views]; the squared distance of a typical pair. So small edits count in a pool of small edits.
        variances: [views]; how much of the candidates' quality each view accounts for.
    """

    anchors: Sequence[Array]
    reach: Array
    variances: Array

    @property
    def variance(self) -> float:
        """The covariance of a candidate with itself."""
        return float(_HEIGHT * self.variances.sum())

    def to_anchors(self, views: Sequence[Array]) -> Array:
        """[candidates, anchors]"""
        covariance = np.zeros((len(views[0]), len(self.anchors[0])))
        for view, anchors, reach, variance in zip(views, *self, strict=True):
            if (view == view[:1]).all():
                covariance += variance * likeness(distances(view[:1], anchors), reach)
                continue
            for start in range(0, len(view), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                covariance[rows] += variance * likeness(distances(view[rows], anchors), reach)
        return covariance


def distances(rows: Array, anchors: Array) -> Array:
    """Squared distances between directions, [rows, anchors]."""
    used = anchors.any(axis=0)
    rows, anchors = rows.astype(np.float32), anchors[:, used].astype(np.float32)
    lengths, anchor_lengths = (np.sqrt(np.einsum("ij,ij->i", part, part)) for part in (rows, anchors))
    cosines = inner(rows[:, used], anchors) / np.maximum(np.outer(lengths, anchor_lengths), 1e-12)
    squared = np.sign(lengths)[:, None] + np.sign(anchor_lengths) - 2 * cosines
    squared[squared < _ROUNDING] = 0
    return squared


def typical_distance(among_anchors: Array) -> float:
    """One imagined pair at distance 1 keeps this above zero, and decides it while there is one anchor."""
    count = len(among_anchors)
    return float(among_anchors.sum() + 1) / (count * (count - 1) + 1)


def likeness(squared_distances: Array, reach: float) -> Array:
    return np.float32(_HEIGHT) * np.exp(np.float32(-_DECAY / reach) * squared_distances)


def whitening(among_anchors: Array) -> Array:
    """[features, anchors]; turns covariances with the anchors into features of independent weights."""
    strengths, directions = np.linalg.eigh(among_anchors)
    real = strengths > 1e-6 * strengths[-1]
    return (directions[:, real] / np.sqrt(strengths[real])).T
