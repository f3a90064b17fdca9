"""How far each member of a cohort is above the cohort's mean, measured or estimated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np


def should_stop(rewards: Sequence[float], scores: Sequence[float], tau: int, literal: bool) -> bool:
    """The last `tau` samples are all at or above the running mean and, unless `literal`, all succeeded."""
    if not tau or len(rewards) < max(2, tau):
        return False
    above = min(rewards[-tau:]) >= sum(rewards) / len(rewards) - 1e-12
    return above and (literal or min(scores[-tau:]) >= 0.5)


def draws_before_stop(scores: Sequence[float], tau: int, literal: bool) -> int:
    """How many more samples are drawn whatever they score, given that `should_stop` is not yet met."""
    streak = next((n for n, score in enumerate(reversed(scores)) if score < 0.5 and not literal), len(scores))
    return max(1, tau - streak)


def doubly_robust(
    estimates: np.ndarray, rewards: Mapping[int, float], *, relative: bool = True
) -> np.ndarray:
    """Every member's advantage (or its reward), from estimates for all and rewards for a random few.

    Averaged over which members ran, this is exactly what running all of them would give, however wrong
    the estimates are. Better estimates only lower its variance.
    """
    size, ran = len(estimates), list(rewards)
    errors = np.array(list(rewards.values())) - estimates[ran]
    if relative and len(ran) > 1:
        # Centring removes a misjudged task difficulty from the noise. The factor undoes its shrinkage.
        errors = (errors - errors.mean()) * len(ran) / (len(ran) - 1) * (size - 1) / size
    corrected = estimates.astype(float)
    corrected[ran] += errors * size / len(ran)
    return corrected - corrected.mean() if relative else corrected
