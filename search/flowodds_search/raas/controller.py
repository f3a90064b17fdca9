"""The query-conditioned controller of MaAS, with its gradient written out so that it needs only numpy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_WIDTH = 32
Weights = dict[str, np.ndarray]


class Sample(NamedTuple):
    """`drawn` holds each layer's operators as drawn, which earn the credit. `chosen` is what runs."""

    query: np.ndarray
    drawn: tuple[tuple[int, ...], ...]
    leaders: tuple[int, ...]
    chosen: tuple[int, ...]


class Controller:
    """Each layer scores an operator by the cosine between a projection of it and one of the query.

    Args:
        embeddings: a row per operator description.
        roles: each operator's role. The first operator is the fallback generator.
        threshold: a layer draws operators until their probabilities add up to this.
    """

    def __init__(
        self,
        weights: Weights,
        embeddings: np.ndarray,
        roles: Sequence[str],
        threshold: float,
        logit_scale: float,
    ) -> None:
        self.weights, self.embeddings, self.roles = weights, np.asarray(embeddings, float), roles
        self.threshold, self.logit_scale = threshold, logit_scale

    @staticmethod
    def initial_weights(layers: int, dimensions: int, rng: np.random.Generator) -> Weights:
        """As torch.nn.Linear starts. The first layer has no previous operator, so that part goes unused."""
        matrix, vector = (layers, dimensions, _WIDTH), (layers, _WIDTH)
        shapes = {
            "query": matrix,
            "query_bias": vector,
            "operator": matrix,
            "previous": matrix,
            "operator_bias": vector,
        }
        return {name: rng.uniform(-1, 1, shape) / np.sqrt(dimensions) for name, shape in shapes.items()}

    def sample(self, query: np.ndarray, rng: np.random.Generator, count: int) -> list[Sample]:
        table = self.probabilities(query)
        return [self._sample(query, table, rng) for _ in range(count)]

    def probabilities(self, query: np.ndarray) -> np.ndarray:
        """[layer, first operator of the previous layer, operator]."""
        w = self.weights
        queries = _unit(query @ w["query"] + w["query_bias"])[0]
        context = self.embeddings @ w["previous"]
        context[0] = 0
        keys = (self.embeddings @ w["operator"] + w["operator_bias"][:, None])[:, None] + context[:, :, None]
        return _softmax(self.logit_scale * np.einsum("lpow,lw->lpo", _unit(keys)[0], queries))

    def gradient(
        self, samples: Sequence[Sample], coefficients: Sequence[float], *, exact: bool = False
    ) -> Weights:
        """The gradient of the sum of coefficient times log-probability.

        As in MaAS, that ignores the renormalisation between a layer's draws, unless `exact` is set.
        """
        w = self.weights
        gradient = {name: np.zeros_like(weight) for name, weight in w.items()}
        for layer in range(len(w["query"])):
            rows = [(s, c) for s, c in zip(samples, coefficients, strict=True) if len(s.drawn) > layer]
            if not rows:
                break
            queries = np.stack([sample.query for sample, _ in rows])
            previous = np.stack([self.embeddings[s.leaders[layer - 1]] * (layer > 0) for s, _ in rows])
            u, u_norm = _unit(queries @ w["query"][layer] + w["query_bias"][layer])
            keys = self.embeddings @ w["operator"][layer] + w["operator_bias"][layer]
            v, v_norm = _unit(keys + (previous @ w["previous"][layer])[:, None])
            cosines = np.einsum("now,nw->no", v, u)
            odds = _softmax(self.logit_scale * cosines)
            d_cosines = self.logit_scale * np.stack(
                [c * _logit_gradient(p, s.drawn[layer], exact) for (s, c), p in zip(rows, odds, strict=True)]
            )
            d_u = (d_cosines[..., None] * (v - cosines[..., None] * u[:, None])).sum(1) / u_norm
            d_v = d_cosines[..., None] * (u[:, None] - cosines[..., None] * v) / v_norm
            gradient["query"][layer], gradient["query_bias"][layer] = queries.T @ d_u, d_u.sum(0)
            gradient["operator"][layer] = self.embeddings.T @ d_v.sum(0)
            gradient["previous"][layer], gradient["operator_bias"][layer] = (
                previous.T @ d_v.sum(1),
                d_v.sum((0, 1)),
            )
        return gradient

    def _sample(self, query: np.ndarray, table: np.ndarray, rng: np.random.Generator) -> Sample:
        drawn: list[tuple[int, ...]] = []
        leaders: list[int] = []
        chosen: list[int] = []
        for layer, by_leader in enumerate(table):
            odds = by_leader[leaders[-1] if leaders else 0]
            # Exponential clocks ring in the order of draws without replacement.
            order = np.argsort(rng.exponential(size=len(odds)) / odds)
            picks = order[: np.searchsorted(odds[order].cumsum(), self.threshold) + 1].tolist()
            drawn.append(tuple(picks))
            stops = any(self.roles[pick] == "stop" for pick in picks)
            if layer == 0:
                first = next((pick for pick in picks if self.roles[pick] == "generate"), None)
                picks = [0] if stops or first is None else [first, *(pick for pick in picks if pick != first)]
            leaders.append(picks[0])
            chosen += [pick for pick in picks if self.roles[pick] != "stop"]
            if stops:
                break
        return Sample(query, tuple(drawn), tuple(leaders), tuple(chosen))


class Adam:
    def __init__(self, rate: float) -> None:
        self._rate, self._steps = rate, 0
        self._moments: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def ascend(self, weights: Weights, gradient: Weights) -> Weights:
        """New arrays, so that earlier controllers stay as they were."""
        self._steps += 1
        updated = {}
        for name, slope in gradient.items():
            mean, square = self._moments.get(name, (0.0, 0.0))
            self._moments[name] = mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
            scale = np.sqrt(square / (1 - 0.999**self._steps)) + 1e-8
            updated[name] = weights[name] + self._rate / (1 - 0.9**self._steps) * mean / scale
        return updated


def _unit(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    norms = np.maximum(np.sqrt((vectors * vectors).sum(-1, keepdims=True)), 1e-12)
    return vectors / norms, norms


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _logit_gradient(odds: np.ndarray, drawn: tuple[int, ...], exact: bool) -> np.ndarray:
    gradient, remaining = np.zeros_like(odds), odds.copy()
    for operator in drawn:
        gradient -= remaining / remaining.sum()
        gradient[operator] += 1
        if exact:
            remaining[operator] = 0
    return gradient
