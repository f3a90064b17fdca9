"""The predictions given for every candidate so far, in the form that the priors use."""

from __future__ import annotations

import numpy as np

from flowodds.errors import InputError
from flowodds.learning.parts import SHARES, split_views
from flowodds.racing.model.response import logit
from flowodds.racing.prior import CheckedPrior


class Hints:
    """NaN, or a row of zeros in `embeddings` or `parts`, marks a candidate that came without it."""

    def __init__(self, tasks: int) -> None:
        self.predicted = np.zeros(0)
        self.uncertainty = np.zeros(0)
        self.broken = np.zeros(0, bool)
        self.embeddings: np.ndarray | None = None
        self.parts: np.ndarray | None = None
        self.task_rows = 0
        self._task_totals = np.zeros(tasks)
        self._odds: list[np.ndarray | None] = []

    def add(self, prior: CheckedPrior) -> None:
        sizes = len(self.predicted), prior.count
        self.embeddings = _stacked(self.embeddings, prior.embeddings, *sizes, "embeddings")
        self.parts = _stacked(self.parts, prior.parts, *sizes, "parts")
        unknown = np.full(prior.count, np.nan)
        odds = prior.odds
        means = unknown if odds is None else np.where(prior.unknown, np.nan, odds.mean(axis=1))
        self.predicted = np.append(self.predicted, means)
        self.uncertainty = np.append(
            self.uncertainty, unknown if prior.uncertainty is None else prior.uncertainty
        )
        self.broken = np.append(self.broken, prior.broken)
        if odds is None or odds.shape[1] == 1:
            self._odds.extend([None] * prior.count)
            return
        self._odds += [
            None if blank else row for row, blank in zip(odds.astype(np.float16), prior.unknown, strict=True)
        ]
        telling = ~(prior.broken | prior.unknown)
        self._task_totals += telling.astype(np.float32) @ odds
        self.task_rows += int(telling.sum())

    def views(self) -> tuple[list[np.ndarray], list[float]]:
        """The ways in which candidates may be alike, and how much each is expected to matter."""
        views, shares = ([], []) if self.parts is None else (split_views(self.parts), list(SHARES))
        if self.embeddings is not None:
            # The learner compares directions, which would make the points of a line all alike.
            centred = self.embeddings - self.embeddings.mean(axis=0)
            views.append(
                np.column_stack([centred, np.full(len(centred), np.sqrt(centred.var(axis=0).sum()))])
            )
            shares.append(1.0)
        return views, shares

    def task_logits(self) -> np.ndarray | None:
        """Each task's predicted ease, averaged over the candidates."""
        if not self.task_rows:
            return None
        return logit((self._task_totals / self.task_rows).clip(0, 1), 2e-3)

    def affinity(self, candidate: int) -> np.ndarray:
        """By how much each task is predicted to suit this candidate more than it suits the others."""
        odds = self._odds[candidate]
        if odds is None or not self.task_rows:
            return np.zeros(len(self._task_totals))
        excess = odds - self._task_totals / self.task_rows
        return excess - excess.mean()


def _stacked(
    known: np.ndarray | None, new: np.ndarray | None, old: int, added: int, name: str
) -> np.ndarray | None:
    if known is None:
        if new is None:
            return None
        known = np.zeros((old, new.shape[1]), new.dtype)
    if new is None:
        new = np.zeros((added, known.shape[1]), known.dtype)
    if new.shape[1] != known.shape[1]:
        raise InputError(f"the prior's {name} have {new.shape[1]} columns, not {known.shape[1]}")
    return np.vstack([known, new])
