"""What candidates cost and how long they take, and which of them are worth their cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flowodds.inference.llms import LlmTable
from flowodds.racing.records import Estimate
from flowodds.workflow import Workflow


class Amounts:
    """Reported amounts, by candidate and task."""

    def __init__(self) -> None:
        self._cells: defaultdict[int, dict[int, tuple[int, float]]] = defaultdict(dict)
        self._totals: defaultdict[int, float] = defaultdict(float)

    def observe(self, candidate: int, task: int, amount: float | None) -> None:
        if amount is not None:
            count, mean = self._cells[candidate].get(task, (0, 0.0))
            self._cells[candidate][task] = count + 1, mean + (amount - mean) / (count + 1)
            self._totals[candidate] += (amount - mean) / (count + 1)

    def mean(self, candidate: int) -> float | None:
        """Each task counts once, however often it was repeated."""
        cells = self._cells.get(candidate)
        return max(self._totals[candidate] / len(cells), 0.0) if cells else None


class Expenses:
    def __init__(self) -> None:
        self.costs, self.seconds = Amounts(), Amounts()
        self._guessed, self._measured = np.zeros(0), np.zeros(0)

    def add(self, count: int, guesses: np.ndarray | None) -> None:
        unknown = np.full(count, np.nan)
        self._guessed = np.append(self._guessed, unknown if guesses is None else guesses)
        self._measured = np.append(self._measured, unknown)

    def expected(self) -> np.ndarray:
        """Each candidate's measured cost, or else its guess in the same unit, or else a typical cost."""
        guessed, measured = self._guessed, self._measured
        if np.isnan(measured).all():
            costs = guessed
        else:
            both = (guessed > 0) & (measured > 0)
            rate = np.median(measured[both] / guessed[both]) if both.any() else np.nan
            costs = np.where(np.isnan(measured), rate * guessed, measured)
        known = ~np.isnan(costs)
        return costs if known.all() else np.where(known, costs, np.median(costs[known]) if known.any() else 0)

    def observe(self, candidate: int, task: int, cost: float | None, seconds: float | None) -> None:
        self.costs.observe(candidate, task, cost)
        if cost is not None:
            self._measured[candidate] = self.costs.mean(candidate)
        self.seconds.observe(candidate, task, seconds)

    def added_to(self, estimate: Estimate) -> Estimate:
        cost, seconds = self.costs.mean(estimate.index), self.seconds.mean(estimate.index)
        return estimate if cost is None and seconds is None else replace(estimate, cost=cost, seconds=seconds)


def list_prices(candidates: Sequence[Any], model: str | None, llms: LlmTable | None = None) -> np.ndarray:
    """Each workflow's traced calls at its LLMs' prices, in no particular unit. NaN for other objects.

    Tokens are not known, so all calls count as equally long. An LLM without a price gets the others' median.
    """
    llms = llms or LlmTable.load()
    calls: list[tuple[int, float, float]] = []
    for row, candidate in enumerate(candidates):
        for call in candidate.trace_once().calls if isinstance(candidate, Workflow) else ():
            name = call.model or candidate.model or model
            llm = llms.lookup(name) if name else None
            price = np.nan if llm is None or llm.usd_out is None else (llm.usd_in or 0) + llm.usd_out
            calls.append((row, call.odds * sum(call.llm_calls) / 2, price))
    rows, counts, prices = np.array(calls).reshape(-1, 3).T
    known = ~np.isnan(prices)
    prices[~known] = np.median(prices[known]) if known.any() else 1
    totals = np.bincount(rows.astype(int), counts * prices, len(candidates))
    return np.where(np.isin(np.arange(len(candidates)), rows), totals, np.nan)


def frontier(estimates: Iterable[Estimate]) -> tuple[int, ...]:
    """Cheapest first, those that no other matches on both score and cost while beating it on one."""
    priced = [(e.cost, -e.mean, e.index) for e in estimates if e.cost is not None and e.status == "racing"]
    kept: list[tuple[float, float, int]] = []
    for point in sorted(priced):
        if not kept or point[1] < kept[-1][1] or point[:2] == kept[-1][:2]:
            kept.append(point)
    return tuple(index for _, _, index in kept)
