"""The prior on tasks' ease: the mix of easy and hard tasks, sharpened by predictions where they fit."""

from __future__ import annotations

import numpy as np

from flowodds.racing.model.hints import Hints
from flowodds.racing.model.response import EASE, normalised, softmax

EASY_SHARE, HARD_SHARE = 0.55, 0.08
# The starting mix counts as this many tasks.
MIX_STRENGTH = 5.0
# How far true ease lies from predicted ease, and by how much all predictions are off, with prior weights.
ERRORS = ((1.3, 0.4), (2.2, 0.3), (4.0, 0.2))
OFFSETS = ((-1.5, 0.2), (0.0, 0.6), (1.5, 0.2))
USELESS_WEIGHT, REVERSED_WEIGHT = 0.1, 0.01
STRETCH = 1.2


def starting_mix() -> np.ndarray:
    mix = np.full(len(EASE), (1 - EASY_SHARE - HARD_SHARE) / len(EASE))
    mix[-3:] += EASY_SHARE / 3
    mix[:3] += HARD_SHARE / 3
    return mix


class EasePrior:
    def __init__(self, hints: Hints) -> None:
        self.task_rows = hints.task_rows
        self._start = starting_mix()
        self._tilts: np.ndarray | None = None
        logits = hints.task_logits()
        if logits is None or np.ptp(logits) < 1e-3:
            return
        guesses = [
            (STRETCH * logits + offset, error, weight * share)
            for error, weight in ERRORS
            for offset, share in OFFSETS
        ]
        guesses += [(logits, np.inf, USELESS_WEIGHT), (-STRETCH * logits, ERRORS[1][0], REVERSED_WEIGHT)]
        self._tilts = np.array([self._tilt(centres, error) for centres, error, _ in guesses])
        self._log_weights = np.log([weight for *_, weight in guesses])

    def update(
        self, likelihood: np.ndarray, seen: np.ndarray, mix: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each task's prior given the others' likelihoods, and a better estimate of the mix."""
        if self._tilts is None:
            prior = np.broadcast_to(mix, likelihood.shape)
        else:
            evidence = (self._tilts * likelihood) @ mix
            weights = softmax(self._log_weights + np.log(evidence / (self._tilts @ mix)).sum(axis=1))
            prior = normalised(np.einsum("gt,gte->te", weights[:, None] / evidence, self._tilts) * mix)
        # Only the gap between what was found and what was expected of these tasks moves the mix.
        found = normalised(prior[seen] * likelihood[seen]).sum(axis=0)
        expected = prior[seen].sum(axis=0) * self._start / mix
        anchor = MIX_STRENGTH * self._start + 0.1
        return prior, normalised(self._start * (found + anchor) / (expected + anchor))

    def _tilt(self, centres: np.ndarray, error: float) -> np.ndarray:
        """Bell curves around the predictions, rescaled so that together they leave the mix nearly alone."""
        tilt = np.exp(-0.5 * ((EASE - centres[:, None]) / error) ** 2) + 1e-3
        for _ in range(5):
            tilt /= (tilt @ self._start)[:, None]
            tilt /= tilt.mean(axis=0) ** 0.2
        return tilt
