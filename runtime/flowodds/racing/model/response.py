"""How a candidate's ability and a task's ease combine into an expected score.

Both are logits on fixed grids, so a posterior may take any shape. That matters: most candidates are
close together while a few are far behind, and most tasks are solved by all or by none.
"""

import numpy as np

# Ability 0 is a typical working candidate. The grid is finest where the contenders are.
ABILITY = np.concatenate(
    [
        [-9, -7, -5.5, -4.3, -3.4, -2.7, -2.1, -1.7, -1.35, -1.05],
        np.linspace(-0.8, 0.6, 8),
        [0.85, 1.15, 1.5, 1.9, 2.4, 3],
    ]
)
TYPICAL = int(np.abs(ABILITY).argmin())
EASE = np.linspace(-6, 6, 16)
SLIP_RATE = 0.02
BLUR_RATE = 0.1


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def logit(odds: np.ndarray, floor: float) -> np.ndarray:
    return np.log((odds + floor) / (1 - odds + floor))


def normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)


def softmax(logs: np.ndarray) -> np.ndarray:
    """Never exactly 0, so that no later evidence is ruled out."""
    return normalised(np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -60)))


def _expected_scores() -> np.ndarray:
    """Weak candidates also slip on easy tasks, and follow a task's ease less closely."""
    ability = ABILITY[:, None]
    sharpness = np.exp(BLUR_RATE * ability.clip(-3, 0))
    ceiling = np.exp(SLIP_RATE * np.minimum(ability + 0.5, 0))
    return (sigmoid((ability + EASE) * sharpness) * ceiling).clip(1e-3, 1 - 1e-3)


EXPECTED = _expected_scores()
_LOG_ODDS = np.log([EXPECTED.ravel(), 1 - EXPECTED.ravel()]).astype(np.float32)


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
