"""Small numerical helpers."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_TILE = 16
_MOST_TERMS = 1024
# Odds beyond this differ by rounding more than by meaning.
_EDGE = 1e-4


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def logit(odds: Array) -> Array:
    odds = odds.clip(_EDGE, 1 - _EDGE)
    return np.log(odds / (1 - odds))


def group_means(groups: Array, values: Array, weights: Array, size: int = 0) -> Array:
    """The weighted mean of each group, and 0 for an empty one."""
    return np.bincount(groups, weights * values, size) / np.maximum(np.bincount(groups, weights, size), 1e-12)


def centred(groups: Array, values: Array, weights: Array) -> Array:
    return values - group_means(groups, values, weights)[groups]


def inner(left: Array, right: Array) -> Array:
    """`left @ right.T`, in pieces small enough that BLAS computes them on the calling thread."""
    rows, columns = _tiled(left), _tiled(right)
    tiles = np.zeros((len(rows), len(columns), _TILE, _TILE), np.result_type(left, right))
    for start in range(0, left.shape[1], _MOST_TERMS):
        terms = slice(start, start + _MOST_TERMS)
        tiles += rows[:, None, :, terms] @ np.ascontiguousarray(columns[:, :, terms].swapaxes(1, 2))
    whole = tiles.swapaxes(1, 2).reshape(len(rows) * _TILE, len(columns) * _TILE)
    return whole[: len(left), : len(right)]


def _tiled(matrix: Array) -> Array:
    count = -(-len(matrix) // _TILE)
    padded = np.zeros((count * _TILE, matrix.shape[1]), matrix.dtype)
    padded[: len(matrix)] = matrix
    return padded.reshape(count, _TILE, matrix.shape[1])
