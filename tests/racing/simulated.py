"""Simulated candidates for the racing tests. Candidates and tasks are their own indexes."""

import numpy as np


class Field:
    """Each cell has one fixed outcome, drawn from the candidate's ability and the task's ease."""

    def __init__(self, abilities, eases, seed=0):
        self.odds = 1 / (1 + np.exp(-np.add.outer(abilities, eases)))
        self.table = (np.random.default_rng(seed).random(self.odds.shape) < self.odds).astype(float)
        self.truth = self.table.mean(axis=1)
        self.candidates, self.tasks = map(range, self.table.shape)
        self.calls = []

    def __call__(self, candidate, task):
        self.calls.append((candidate, task))
        return self.table[candidate, task]

    def regret(self, pick):
        return self.truth.max() - self.truth[pick]


def spread_field(seed=0, candidates=10, tasks=60):
    rng = np.random.default_rng(seed)
    return Field(rng.normal(0, 1, candidates), rng.normal(0.5, 2, tasks), seed)


def clear_field(seed=0):
    """Candidate 5 is far ahead of the other seven."""
    abilities = np.full(8, -1.0)
    abilities[5] = 2.5
    return Field(abilities, np.random.default_rng(seed).normal(0, 1, 80), seed)
