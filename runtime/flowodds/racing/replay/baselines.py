"""The usual ways to split an evaluation budget. Each plays many seeds at once, and returns their picks."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from flowodds.racing.replay.recorded import RecordedRun

HALVING_RATES = (1.25, 1.5, 2, 3, 4)
UCB_EXPLORATION = (0.01, 0.03, 0.1, 0.25, 0.5, 1, 2, 4)
TIE_BREAK = 1e-9


class Tally:
    """Running means, [seeds, candidates]. With `shared`, all candidates meet the tasks in the same order."""

    def __init__(self, run: RecordedRun, seeds: int, shared: bool = True) -> None:
        self.run, self.rng = run, np.random.default_rng(0)
        candidates, tasks = run.counts.shape
        self.rows = np.arange(seeds)
        self.order = self.rng.permuted(np.tile(np.arange(tasks), (seeds, 1)), axis=1)
        self.offsets = self.rng.integers(1 if shared else tasks, size=(seeds, candidates))
        self.ties = self.rng.random((seeds, candidates)) * TIE_BREAK
        self.tried = np.zeros((seeds, candidates), int)
        self.scored = np.zeros((seeds, candidates))
        self.totals = np.zeros((seeds, candidates))
        self.means = self.ties - 1

    def measure(self, candidates: np.ndarray) -> None:
        """Run one candidate per seed on its next task. A missing record is paid for and gives no score."""
        at = self.rows, candidates
        tasks = self.order[self.rows, (self.tried[at] + self.offsets[at]) % self.order.shape[1]]
        scores = self.run.draw(candidates, tasks, self.rng)
        self.tried[at] += 1
        self.scored[at] += ~np.isnan(scores)
        self.totals[at] += np.nan_to_num(scores)
        scored = self.scored[at]
        self.means[at] = np.where(scored > 0, self.totals[at] / np.maximum(scored, 1), -1) + self.ties[at]


def uniform(run: RecordedRun, budgets: Sequence[int], seeds: int, shared: bool) -> list[np.ndarray]:
    tally = Tally(run, seeds, shared)
    field = tally.ties.argsort(axis=1)
    picks = {}
    for step in range(max(budgets)):
        tally.measure(field[:, step % field.shape[1]])
        if step + 1 in budgets:
            picks[step + 1] = tally.means.argmax(axis=1)
    return [picks[budget] for budget in budgets]


def halving(run: RecordedRun, budget: int, seeds: int, rate: float) -> np.ndarray:
    """Successive halving on shared tasks, keeping earlier rounds' outcomes and 1/`rate` of the field."""
    tally = Tally(run, seeds)
    field = tally.ties.argsort(axis=1)
    sizes = [field.shape[1]]
    while sizes[-1] > 2:
        sizes.append(max(2, min(sizes[-1] - 1, math.ceil(sizes[-1] / rate))))
    for played, size in enumerate(sizes):
        field = field[:, :size]
        each = max(1, budget // (len(sizes) - played) // size)
        spend = min(budget, each * size)
        for step in range(spend):
            tally.measure(field[:, step % size])
        budget -= spend
        ranks = np.argsort(-np.take_along_axis(tally.means, field, axis=1), axis=1)
        field = np.take_along_axis(field, ranks, axis=1)
    return field[:, 0]


def ucb_e(
    run: RecordedRun, budgets: Sequence[int], seeds: int, exploration: float
) -> dict[str, list[np.ndarray]]:
    """UCB-E on shared tasks, with the picks of three ways to name the winner."""
    tally = Tally(run, seeds)
    limit = run.counts.shape[1] * run.repeats
    picks = {}
    for step in range(max(budgets)):
        bounds = tally.means + np.sqrt(exploration / np.maximum(tally.scored, 1))
        bounds += 1e3 * ((tally.scored == 0) & (tally.tried < 3)) - 1e3 * (tally.tried >= limit)
        tally.measure(bounds.argmax(axis=1))
        if step + 1 in budgets:
            picks[step + 1] = {
                "best mean": tally.means.argmax(axis=1),
                "most measured": (tally.scored + tally.means / 2).argmax(axis=1),
                "best lower bound": (tally.means - 0.5 / np.sqrt(tally.scored + 1e-3)).argmax(axis=1),
            }
    return {rule: [picks[budget][rule] for budget in budgets] for rule in picks[budgets[0]]}


def play_baselines(
    run: RecordedRun, budgets: Sequence[int], seeds: int
) -> Iterator[tuple[str, str, list[np.ndarray]]]:
    """Every baseline at every setting: (method, setting, the picks at each budget)."""
    for shared in (True, False):
        yield "uniform", "shared tasks" if shared else "own tasks", uniform(run, budgets, seeds, shared)
    for rate in HALVING_RATES:
        yield "halving", f"rate {rate}", [halving(run, budget, seeds, rate) for budget in budgets]
    for exploration in UCB_EXPLORATION:
        for rule, picks in ucb_e(run, budgets, seeds, exploration).items():
            yield "UCB-E", f"a={exploration}, {rule}", picks
