"""The prior on candidates' abilities. Its shape, and its trust in predictions, are learned in the race."""

from __future__ import annotations

import numpy as np

from flowodds.racing.model.hints import Hints
from flowodds.racing.model.response import ABILITY, normalised, sigmoid, softmax

# (spread of the pack, odds of being a straggler, how far stragglers trail, prior weight)
FIELDS = ((0.21, 0.16, 0.7, 0.35), (0.46, 0.16, 0.7, 0.43), (1.05, 0.16, 0.7, 0.13), (0.35, 4, 3, 0.09))
# How strongly a prediction one deviation above the median tilts a candidate's prior, with prior weights.
TRUST = np.array([-2, -0.7, 0, 0.4, 1.1, 2.5])
TRUST_WEIGHTS = np.array([0.01, 0.04, 0.25, 0.5, 0.15, 0.05])
# How strongly the surprises of similar candidates tilt it.
KINSHIP = np.array([0, 1.5, 4])
KINSHIP_WEIGHTS = np.array([0.4, 0.4, 0.2])
BANDWIDTH = 0.3
MOST_ANCHORS = 128

MERIT = 1.5 * np.tanh(ABILITY / 1.5)


def _shape(spread: float, straggling: float, trail: float) -> np.ndarray:
    widths = np.gradient(ABILITY)
    pack = normalised(np.exp(-0.5 * (ABILITY / spread) ** 2) * widths)
    stragglers = normalised(sigmoid(-6 * ABILITY) / (1 + (ABILITY / trail) ** 2) * widths)
    return normalised(pack + straggling * stragglers + 1e-6)


class AbilityPrior:
    """A mixture over the field's shape and the trust in predictions, weighted by how well each fits."""

    def __init__(self, hints: Hints) -> None:
        self.size = len(hints.predicted)
        self._shapes = np.array([_shape(*field[:3]) for field in FIELDS])
        promise = _promise(hints)
        self._trusts = TRUST if promise.any() else np.zeros(1)
        weights = TRUST_WEIGHTS if promise.any() else np.ones(1)
        self._log_weights = np.log(np.outer(weights, [field[3] for field in FIELDS]))
        self._tilts = np.exp(self._trusts[:, None, None] * promise[:, None] * MERIT + _doubt(hints))
        self._masses = self._tilts @ self._shapes.T
        self._embeddings = _spread_out(hints)

    def update(self, likelihood: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float | None]:
        """Each candidate's prior given the others' likelihoods, and the trust that predictions earned."""
        evidence = (self._tilts * likelihood) @ self._shapes.T
        fits = self._log_weights + np.log(evidence / self._masses).sum(axis=1)
        weights = softmax(fits.ravel()).reshape(fits.shape)
        # Dividing by a candidate's own evidence keeps its outcomes from counting twice.
        prior = normalised((((weights[:, None, :] / evidence) @ self._shapes) * self._tilts).sum(axis=0))
        if self._embeddings is not None and counts.any():
            prior = _borrow(prior, likelihood, counts, self._embeddings)
        if len(self._trusts) == 1:
            return prior, None
        return prior, float(weights.sum(axis=1) @ TRUST / (TRUST_WEIGHTS @ TRUST))


def _promise(hints: Hints) -> np.ndarray:
    """Predicted means as deviations from the median. Their absolute level is rarely right."""
    known = ~np.isnan(hints.predicted) & ~hints.broken
    promise = np.zeros(len(known))
    if known.sum() > 1:
        gaps = hints.predicted[known] - np.median(hints.predicted[known])
        # Gaps that are small beside the predictions' own uncertainty promise little.
        doubt = np.median(np.nan_to_num(hints.uncertainty[known]))
        scale = np.hypot(1.25 * np.abs(gaps).mean(), 0.7 * doubt)
        promise[known] = (gaps / (scale + 1e-3)).clip(-3, 3)
    return promise


def _doubt(hints: Hints) -> np.ndarray | float:
    """A log factor that widens the priors of candidates whose predictions are less sure than is usual."""
    known = hints.uncertainty > 0
    if not known.any():
        return 0.0
    ratio = np.where(known, hints.uncertainty / np.median(hints.uncertainty[known]), 1)
    return np.log(ratio.clip(0.5, 2))[:, None] * MERIT**2


def _spread_out(hints: Hints) -> np.ndarray | None:
    """Embeddings scaled so that a typical pair is 1 apart. Missing ones are far from everything."""
    if hints.embeddings is None:
        return None
    known = np.count_nonzero(hints.embeddings, axis=1) > 0
    if known.sum() < 3:
        return None
    centred = hints.embeddings - hints.embeddings[known].mean(axis=0)
    scale = np.sqrt(2 * np.median((centred[known] ** 2).sum(axis=1)))
    return np.where(known[:, None], centred / scale, np.float32(np.nan)) if scale > 1e-6 else None


def _borrow(prior: np.ndarray, likelihood: np.ndarray, counts: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Tilt each prior toward how its well-measured neighbours turned out, as far as that has paid off."""
    anchors = np.argsort(-counts, kind="stable")[: min(MOST_ANCHORS, np.count_nonzero(counts))]
    lengths = (points**2).sum(axis=1)
    distances = lengths[:, None] + lengths[anchors] - 2 * points @ points[anchors].T
    kernel = np.exp(-np.fmin(distances / BANDWIDTH, 50))
    kernel[anchors, np.arange(len(anchors))] = 0
    surprise = (normalised(prior[anchors] * likelihood[anchors]) - prior[anchors]) @ MERIT
    pull = kernel @ surprise / (1 + kernel @ (counts[anchors] / (counts[anchors] + 10)))
    tilted = normalised(prior * np.exp(KINSHIP[:, None, None] * pull[:, None] * MERIT))
    # Two neighbours vouch for each other, so each agreement appears twice in this sum.
    fits = np.log((tilted * likelihood).sum(axis=2)).sum(axis=1) / 2
    return np.tensordot(softmax(np.log(KINSHIP_WEIGHTS) + fits), tilted, 1)
