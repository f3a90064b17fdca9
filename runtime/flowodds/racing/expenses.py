"""What candidates cost and how long they take, and which of them are worth their cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

from flowodds.racing.records import Estimate


class Amounts:
    """Reported amounts, by candidate and task."""

    def __init__(self) -> None:
        self._cells: defaultdict[int, dict[int, tuple[int, float]]] = defaultdict(dict)

    def observe(self, candidate: int, task: int, amount: float | None) -> None:
        if amount is not None:
            count, mean = self._cells[candidate].get(task, (0, 0.0))
            self._cells[candidate][task] = count + 1, mean + (amount - mean) / (count + 1)

    def mean(self, candidate: int) -> float | None:
        """Each task counts once, however often it was repeated."""
        cells = self._cells.get(candidate)
        return fmean([mean for _, mean in cells.values()]) if cells else None


class Expenses:
    def __init__(self) -> None:
        self.costs, self.seconds = Amounts(), Amounts()

    def observe(self, candidate: int, task: int, cost: float | None, seconds: float | None) -> None:
        self.costs.observe(candidate, task, cost)
        self.seconds.observe(candidate, task, seconds)

    def added_to(self, estimate: Estimate) -> Estimate:
        cost, seconds = self.costs.mean(estimate.index), self.seconds.mean(estimate.index)
        return estimate if cost is None and seconds is None else replace(estimate, cost=cost, seconds=seconds)


def frontier(estimates: Iterable[Estimate]) -> tuple[int, ...]:
    """Cheapest first, those that no other matches on both score and cost while beating it on one."""
    priced = [(e.cost, -e.mean, e.index) for e in estimates if e.cost is not None and e.status == "racing"]
    kept: list[tuple[float, float, int]] = []
    for point in sorted(priced):
        if not kept or point[1] < kept[-1][1] or point[:2] == kept[-1][:2]:
            kept.append(point)
    return tuple(index for _, _, index in kept)
