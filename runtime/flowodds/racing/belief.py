"""The posterior over candidates' mean scores."""

from __future__ import annotations

import numpy as np

from flowodds.racing.prior import CheckedPrior


class Belief:
    def __init__(self, tasks: int, seed: int) -> None:
        self.counts = np.zeros((0, tasks), np.uint16)
        self.sums = np.zeros((0, tasks), np.float32)
        self.predicted = np.zeros(0)
        self.measurements = np.zeros(0, int)
        self.totals = np.zeros(0)
        self.trust: float | None = None
        self.order = np.random.default_rng(seed).permutation(tasks)

    def add(self, prior: CheckedPrior) -> None:
        shape = (prior.count, self.counts.shape[1])
        self.counts = np.vstack([self.counts, np.zeros(shape, np.uint16)])
        self.sums = np.vstack([self.sums, np.zeros(shape, np.float32)])
        self.measurements = np.append(self.measurements, np.zeros(prior.count, int))
        self.totals = np.append(self.totals, np.zeros(prior.count))
        odds = np.full(prior.count, np.nan) if prior.odds is None else prior.odds.mean(1)
        self.predicted = np.append(self.predicted, odds)

    def observe(self, candidate: int, task: int, score: float) -> None:
        self.counts[candidate, task] += 1
        self.sums[candidate, task] += score
        self.measurements[candidate] += 1
        self.totals[candidate] += score

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = (self.totals + 2 * np.nan_to_num(self.predicted, nan=0.5)) / (self.measurements + 2)
        return mean, np.sqrt((mean * (1 - mean) + 0.01) / (self.measurements + 3))

    def summary(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean, spread = self.moments()
        return mean, (mean - 1.645 * spread).clip(0, 1), (mean + 1.645 * spread).clip(0, 1)

    def draws(self, candidates: np.ndarray) -> np.ndarray:
        mean, spread = self.moments()
        noise = np.random.default_rng(0).standard_normal((512, len(candidates)))
        return mean[candidates] + spread[candidates] * noise
