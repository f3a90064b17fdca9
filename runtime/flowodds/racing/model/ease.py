"""The prior on tasks' ease: the mix of easy and hard tasks, tilted by predictions as far as they hold."""

from __future__ import annotations

import numpy as np

from flowodds.racing.model.hints import Hints
from flowodds.racing.model.response import EASE, normalised, softmax

EVEN_MIX = np.full(len(EASE), 1 / len(EASE))
# The even mix counts as this many tasks: a dozen real ones show whether most are easy.
MIX_STRENGTH = 6.0
# The slope of true ease on predicted ease is 1, give or take 1, so predictions may be useless or reversed.
_DEVIATIONS = np.arange(-2, 3)
_SLOPES = (1 + _DEVIATIONS) / EASE.var()


class EasePrior:
    def __init__(self, hints: Hints) -> None:
        logits = hints.task_logits()
        self._tilts: np.ndarray | None = None
        if logits is not None and np.ptp(logits) > 1e-3:
            self._tilts = np.exp(_SLOPES[:, None, None] * np.outer(logits - logits.mean(), EASE))

    def update(
        self, likelihood: np.ndarray, seen: np.ndarray, mix: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each task's prior given the others' likelihoods, and a better estimate of the mix."""
        if self._tilts is None:
            prior = np.broadcast_to(mix, likelihood.shape)
        else:
            priors = normalised(self._tilts * mix)
            evidence = (priors * likelihood).sum(axis=2)
            weights = softmax(np.log(evidence).sum(axis=1) - _DEVIATIONS**2 / 2)
            prior = normalised(np.einsum("st,ste->te", weights[:, None] / evidence, priors))
        # Only the gap between what was found and what was expected of these tasks moves the mix.
        found = normalised(prior[seen] * likelihood[seen]).sum(axis=0)
        expected = prior[seen].sum(axis=0) * EVEN_MIX / mix
        return prior, normalised((found + MIX_STRENGTH * EVEN_MIX) / (expected + MIX_STRENGTH * EVEN_MIX))
