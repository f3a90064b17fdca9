"""The prior on each candidate's ability: what the learner expects of it, given all the others."""

from __future__ import annotations

import numpy as np

from flowodds.learning.field import SPREAD, Field
from flowodds.learning.posterior import LEVEL_VARIANCE, SURPRISE_SHARE
from flowodds.racing.model.hints import Hints
from flowodds.racing.model.response import ABILITY, WIDTHS, logit, normalised

# Student's tails: pools hold a few disasters, and a candidate's outcomes must be able to overrule its prior.
FREEDOM = 4
# However bold a prediction is, it counts as at most this many deviations from the field.
BOLDEST = 3
# A run of successes has no best ability. Against this standard normal it has a mean and a variance.
_REFERENCE = np.exp(-0.5 * ABILITY**2) * WIDTHS
_LEAST_PRECISION = 0.05


class AbilityPrior:
    def __init__(self, hints: Hints) -> None:
        self.size = len(hints.predicted)
        self._predicted = hints.predicted
        guess, self._doubt = _guesses(hints)
        self._has_guesses = bool(guess.any())
        self._plain = Field(np.zeros(self.size))
        views, shares = hints.views()
        self._guided = Field(guess, views, shares) if views or not np.isnan(hints.predicted).all() else None

    def update(
        self, likelihood: np.ndarray, counts: np.ndarray, totals: np.ndarray
    ) -> tuple[np.ndarray, float | None]:
        """The priors as [outlooks, candidates, abilities], and the trust that predictions have earned.

        The first outlook uses the hints, and the last does not. Without hints they are one.
        """
        value, noise = _measured(likelihood, counts)
        plain = self._plain.expect(value, noise)
        if self._guided is None:
            return _on_grid(plain.mean, plain.variance)[None], None
        guided = self._guided.expect(value, noise)
        # A level far from the predicted one may be due to a part that the untried lack.
        doubt = self._doubt + SURPRISE_SHARE * self._surprise(counts, totals) / (1 + counts)
        priors = [_on_grid(guided.mean, guided.variance + doubt), _on_grid(plain.mean, plain.variance)]
        return np.array(priors), guided.trust if self._has_guesses else None

    def _surprise(self, counts: np.ndarray, totals: np.ndarray) -> float:
        """The squared gap between the scores and their predictions, beyond what is usual."""
        known = ~np.isnan(self._predicted)
        if not (outcomes := counts[known].sum()):
            return 0.0
        predicted = self._predicted[known] @ counts[known] / outcomes
        found = (totals[known].sum() + predicted) / (outcomes + 1)
        return max(float(logit(found, 0.01) - logit(predicted, 0.01)) ** 2 - LEVEL_VARIANCE, 0.0)


def _measured(likelihood: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal measurement that has the same effect as each likelihood: its value, and its variance."""
    weights = normalised(likelihood * _REFERENCE)
    mean = weights @ ABILITY
    precision = np.maximum(1 / (weights @ ABILITY**2 - mean**2 + 1e-3) - 1, _LEAST_PRECISION)
    return mean * (1 + 1 / precision), np.where(counts > 0, 1 / precision, np.inf)


def _on_grid(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    squares = (ABILITY - mean[:, None]) ** 2 / variance[:, None]
    return normalised((1 + squares / (FREEDOM - 2)) ** (-(FREEDOM + 1) / 2) * WIDTHS)


def _guesses(hints: Hints) -> tuple[np.ndarray, np.ndarray]:
    """Predictions as gaps within the field, and the extra variance of those that are less sure than most.

    Their level and their scale are rarely right, so neither is kept.
    """
    known = ~np.isnan(hints.predicted) & ~hints.broken
    guess, extra = np.zeros((2, len(known)))
    if known.sum() > 1:
        predicted = hints.predicted[known]
        logits = logit(predicted, 0.01)
        gaps = logits - logits.mean()
        doubt = np.nan_to_num(hints.uncertainty[known]) / (predicted * (1 - predicted) + 0.01)
        # Gaps that are small beside the predictions' own uncertainty promise little.
        scale = np.hypot(gaps.std(), np.median(doubt)) + 1e-3
        guess[known] = SPREAD * (gaps / scale).clip(-BOLDEST, BOLDEST) * (np.ptp(logits) > 0)
        extra[known] = (doubt**2 - np.median(doubt) ** 2).clip(0, SPREAD**2)
    return guess, extra
