"""How a candidate's ability and a task's ease combine into an expected score.

Both are logits on fixed grids, so a posterior may take any shape. That matters: a few candidates are far
behind the rest, and most tasks are solved by all or by none.
"""

import numpy as np

from flowodds.learning.arrays import sigmoid

# Ability 0 is a typical candidate. The grid is finest there, where the contenders are.
ABILITY = 1.2 * np.sinh(np.linspace(-2.3, 2.3, 24))
WIDTHS = np.gradient(ABILITY)
EASE = np.linspace(-6, 6, 16)
EXPECTED = sigmoid(ABILITY[:, None] + EASE).clip(1e-3, 1 - 1e-3)
_LOG_ODDS = np.log([EXPECTED.ravel(), 1 - EXPECTED.ravel()]).astype(np.float32)


def logit(odds: np.ndarray, floor: float) -> np.ndarray:
    return np.log((odds + floor) / (1 - odds + floor))


def normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)


def softmax(logs: np.ndarray) -> np.ndarray:
    """Never exactly 0, so that no later evidence is ruled out."""
    return normalised(np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -60)))


def likelihoods(evidence: np.ndarray) -> np.ndarray:
    """[cells, abilities, eases], from each cell's weighted successes and failures."""
    return np.exp(evidence.astype(np.float32) @ _LOG_ODDS).reshape(-1, *EXPECTED.shape)


def _refinement(steps: int) -> np.ndarray:
    """The matrix that interpolates a curve on the ability grid, through the four nearest points."""
    points = np.interp(np.arange(0, len(ABILITY) - 1, 1 / steps), np.arange(len(ABILITY)), ABILITY)
    matrix = np.zeros((len(ABILITY), len(points)))
    for column, point in enumerate(points):
        first = min(max(column // steps - 1, 0), len(ABILITY) - 4)
        nearest = slice(first, first + 4)
        matrix[nearest, column] = np.linalg.inv(np.vander(ABILITY[nearest] - point, 4))[-1]
    return matrix


# After hundreds of outcomes a posterior is narrower than the grid, so it is read from a finer one.
REFINE = _refinement(4)
