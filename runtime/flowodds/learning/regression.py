"""Bayesian linear regression on blocks of features, each with a variance that the measurements decide.

Adapting, racing and the searches all end in this: they differ in their features, and in what they measure.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from flowodds.learning.arrays import Array, inner
from flowodds.learning.tuning import fit_variances


def solve(moments: Array, pull: Array, variances: Array) -> tuple[Array, Array]:
    """The weights' posterior mean, and a matrix `root` such that `root.T @ root` is their covariance.

    Args:
        moments, pull: the features' products with each other and with the values, weighted by precision.
        variances: each weight's prior variance.
    """
    root = np.linalg.inv(np.linalg.cholesky(moments + np.diag(1 / variances)))
    return np.einsum("ji,j->i", root, np.einsum("ij,j->i", root, pull)), root


def block_variances(blocks: Sequence[Array], start: Array, fixed: Array, values: Array) -> Array:
    """The variance of the weights in each block [rows, features], and last that of what they all leave.

    `fixed` is the covariance of the rows that is known already, such as their noise.
    """
    covariances = [*(inner(block, block) for block in blocks), np.eye(len(values))]
    return fit_variances(np.array(covariances), start, fixed, values)
