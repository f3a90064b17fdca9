"""A scorer that knows nothing: the control for what the real one contributes."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from flowodds import Task, Workflow

_DIMENSIONS = 32


class UninformedScorer:
    """Gives each workflow arbitrary odds and an arbitrary embedding, and finds no defects."""

    def __init__(self, embedder: Any, seed: int) -> None:
        self._embedder, self._seed = embedder, seed

    def embed_tasks(self, tasks: Sequence[Task | str]) -> np.ndarray:
        return self._embedder.embed_tasks(tasks)

    def predict(self, workflows: Sequence[Workflow], tasks: Sequence[Task]) -> SimpleNamespace:
        draws = np.stack(
            [
                np.random.default_rng([self._seed, int(w.key, 16)]).normal(size=_DIMENSIONS + 1)
                for w in workflows
            ]
        )
        return SimpleNamespace(
            odds=np.repeat((0.6 + 0.05 * draws[:, :1]).clip(0, 1), len(tasks), 1),
            embeddings=draws[:, 1:] / np.linalg.norm(draws[:, 1:], axis=1, keepdims=True),
            uncertainty=np.full(len(workflows), 0.05),
            findings=[()] * len(workflows),
        )
