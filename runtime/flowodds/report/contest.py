"""What was measured, in one shape for races, comparisons, searches and journals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from flowodds.racing.records import Estimate
from flowodds.storage.results import FEW_RUNS, Evaluated
from flowodds.workflow import Workflow


@dataclass(frozen=True)
class Contender:
    """`id` is unique. `name` is that of its prompt or workflow, which others may run on other LLMs."""

    id: str
    name: str
    llm: str | None
    workflow: Workflow | None
    estimate: Estimate


@dataclass(frozen=True)
class Contest:
    """Evaluations and estimates refer to contenders by index.

    Attributes:
        best: the winner, if one was declared.
        cost_unit: such as "dollars" or "tokens"; None for the user's own.
        roles: by index, what to call the contenders in place of their ranks, such as "baseline".
    """

    contenders: Sequence[Contender]
    evaluations: Sequence[Evaluated]
    best: int | None = None
    cost_unit: str | None = None
    roles: Sequence[str] = ()

    def mark(self, contender: Contender) -> str:
        """A short label for a chart or a chip."""
        index = contender.estimate.index
        return self.roles[index] if self.roles else f"#{self.ranks[index]}"

    def is_rough(self, contender: Contender) -> bool:
        """Whether its estimate mostly follows the others'. Contenders with roles have plain means."""
        return not self.roles and contender.estimate.measurements < FEW_RUNS

    def score_text(self, contender: Contender) -> str:
        mean = contender.estimate.mean
        return f"\N{ALMOST EQUAL TO}{mean:.0%}" if self.is_rough(contender) else f"{mean:.1%}"

    @cached_property
    def standings(self) -> list[Contender]:
        """The winner, then the measured by their estimates, and then those that are only predicted."""

        def place(contender: Contender) -> tuple[bool, bool, bool, float]:
            found = contender.estimate
            return found.index != self.best, not found.measurements, found.status != "racing", -found.mean

        return sorted(self.contenders, key=place)

    @cached_property
    def measured(self) -> list[Contender]:
        return [contender for contender in self.standings if contender.estimate.measurements]

    @cached_property
    def ranks(self) -> dict[int, int]:
        """By index. Only the measured have one."""
        return {contender.estimate.index: rank for rank, contender in enumerate(self.measured, 1)}

    @cached_property
    def runs(self) -> dict[int, dict[str, list[Evaluated]]]:
        """By contender and task, without outages."""
        found: dict[int, dict[str, list[Evaluated]]] = {index: {} for index in range(len(self.contenders))}
        for evaluated in self.evaluations:
            if evaluated.score is not None:
                found[evaluated.candidate].setdefault(evaluated.task, []).append(evaluated)
        return found

    @cached_property
    def scores(self) -> dict[int, dict[str, float]]:
        """By contender and task. Repeats are averaged, since they may be copies of one reply."""
        found: dict[int, dict[str, float]] = defaultdict(dict)
        for index, tasks in self.runs.items():
            found[index] = {task: fmean(run.score or 0 for run in runs) for task, runs in tasks.items()}
        return found


def mean_or_none(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
