"""What a search returns: its winner, and how that compares with a baseline on held-out tasks."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from flowodds import Task
from flowodds_search.graders import whole_task
from flowodds_search.llm.caps import Caps, Usage
from flowodds_search.llm.receipts import Result
from flowodds_search.output import write_output
from flowodds_search.session import Program

_Z = statistics.NormalDist().inv_cdf(0.975)


class Runnable(Protocol):
    @property
    def runs_code(self) -> bool: ...

    def programs(self, tasks: Sequence[Task], model: str) -> Sequence[Program]:
        """What to run on each task, given the executor's name."""


class Winner(Runnable, Protocol):
    """What a search returns, and `flowodds run` executes."""

    @property
    def name(self) -> str: ...

    def write(self, folder: Path) -> dict[str, Any]:
        """Write any files, and return the fields for winner.json."""


class Point(NamedTuple):
    """The loop's own view, from validation tasks, of its best after this many calls."""

    calls: int
    score: float
    winner: Winner


class Entrant(NamedTuple):
    """A candidate's standing on the search's own tasks.

    `per_task` is its mean calls, tokens and dollars. `key` names it in the journal, if it is one workflow.
    """

    name: str
    score: float
    runs: int
    per_task: dict[str, float] | None
    key: str | None = None


def mean_usage(usages: Sequence[Usage]) -> dict[str, float] | None:
    total = sum(usages, Usage()).to_dict()
    return {unit: amount / len(usages) for unit, amount in total.items()} if usages else None


@dataclass
class Measured:
    """Scores of real runs. There are fewer than `tasks` if a cap or outages came first.

    `runs` holds each with its task, by the task's place.
    """

    tasks: int
    scores: list[float] = field(default_factory=list)
    runs: dict[int, tuple[Task, Result]] = field(default_factory=dict, repr=False, compare=False)

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    @property
    def per_task(self) -> dict[str, float] | None:
        return mean_usage([result.usage for _, result in self.runs.values()])

    def add(self, place: int, task: Task, result: Result | None) -> None:
        if result is not None:
            self.scores.append(result.score)
            self.runs[place] = task, result

    def to_dict(self) -> dict[str, Any]:
        count = len(self.scores)
        error = statistics.stdev(self.scores) / math.sqrt(count) if count > 1 else None
        fields = {"score": self.mean, "standard_error": error, "measured": count, "tasks": self.tasks}
        return {**fields, "per_task": self.per_task}


class Comparison(NamedTuple):
    """The winner's score less the baseline's, with a 95% interval, on the tasks that both have run."""

    difference: float
    low: float
    high: float
    pairs: int

    @classmethod
    def of(cls, winner: Measured, baseline: Measured) -> Comparison | None:
        """Agresti and Min's interval: two made-up pairs keep a few equal differences from looking certain."""
        shared = sorted(winner.runs.keys() & baseline.runs.keys())
        gaps = [winner.runs[place][1].score - baseline.runs[place][1].score for place in shared]
        if not gaps:
            return None
        count, mean = len(gaps) + 2, statistics.fmean(gaps)
        if winner is baseline:
            return cls(0.0, 0.0, 0.0, len(gaps))
        centre = sum(gaps) / count
        radius = _Z * math.sqrt(((sum(gap**2 for gap in gaps) + 1) / count - centre**2) / count)
        low, high = max(min(centre - radius, mean), -1.0), min(max(centre + radius, mean), 1.0)
        return cls(mean, low, high, len(gaps))

    @property
    def verdict(self) -> str:
        return "better" if self.low > 0 else "unclear" if self.difference > 1e-12 else "nothing better"

    def describe(self, baseline: str) -> str:
        return {
            "better": f"The winner is better than {baseline}.",
            "unclear": f"The search found nothing better than {baseline} for certain: "
            "the winner's lead is within noise.",
            "nothing better": f"The search found nothing better than {baseline}.",
        }[self.verdict]


@dataclass
class SearchResult:
    """How a search ended.

    Attributes:
        winner: None if nothing could be measured.
        reason: "finished", "cap", "interrupted" or "failure"; `message` gives the detail.
        spent: everything charged, failed attempts and held-out runs included.
        search_calls: the answered calls that the search itself used, the optimizer's included.
        held_out: the winner's scores on tasks that the search never saw.
        others: further results, by folder name, such as AdaptFlow's workflow for each held-out cluster.
        adapted_held_out: the scores of those AdaptFlow workflows, each on its own cluster.
        guide: a digest of the scorer and the embedder, which chose the search's path.
        baseline: the held-out scores of the user's start, or else of one plain call.
        recalled_from: the folder that holds this result already, if the search was not run again.
    """

    method: str
    with_scorer: bool
    grader: str
    model: str
    settings: dict[str, Any]
    held_out: Measured
    winner: Winner | None = None
    reason: str = "finished"
    message: str = ""
    spent: Usage = field(default_factory=Usage)
    search_calls: int = 0
    curve: list[Point] = field(default_factory=list)
    others: dict[str, Winner] = field(default_factory=dict)
    adapted_held_out: Measured | None = None
    notes: list[str] = field(default_factory=list)
    guide: str | None = None
    baseline: Measured | None = None
    baseline_name: str = ""
    standings: list[Entrant] = field(default_factory=list)
    caps: Caps = field(default_factory=Caps)
    reply_tokens: int | None = None
    task_field: str | None = None
    recalled_from: Path | None = None

    @property
    def comparison(self) -> Comparison | None:
        return None if self.baseline is None else Comparison.of(self.held_out, self.baseline)

    def save(self, folder: str | Path) -> None:
        """Write the winner, summary.json, held-out.jsonl and curve.png."""
        if self.recalled_from != Path(folder).resolve():
            write_output(self, Path(folder))

    def summary(self) -> dict[str, Any]:
        plain = ("method", "with_scorer", "model", "grader", "reason", "message", "guide")
        compared = None
        if comparison := self.comparison:
            words = {"verdict": comparison.verdict, "text": comparison.describe(self.baseline_name)}
            compared = comparison._asdict() | words
        return {
            **{name: getattr(self, name) for name in plain},
            "winner": self.winner and self.winner.name,
            "held_out": self.held_out.to_dict(),
            "baseline": self.baseline and {"name": self.baseline_name, **self.baseline.to_dict()},
            "comparison": compared,
            "adapted_held_out": self.adapted_held_out and self.adapted_held_out.to_dict(),
            "spent": self.spent.to_dict(),
            "caps": {unit: getattr(self.caps, unit) for unit in self.spent.to_dict()},
            "search_calls": self.search_calls,
            "notes": self.notes,
            "settings": self.settings,
            "standings": [entrant._asdict() for entrant in self.standings],
            "curve": [{"calls": point.calls, "validation_estimate": point.score} for point in self.curve],
        }

    def held_out_rows(self) -> list[dict[str, Any]]:
        rows: dict[int, dict[str, Any]] = {}
        for side, measured in (("winner", self.held_out), ("baseline", self.baseline or Measured(0))):
            for place, (task, run) in measured.runs.items():
                blank = {"id": task.id, "task": whole_task(task).text, "winner": None, "baseline": None}
                outcome = {"answer": run.answer, "score": run.score, "error": run.error}
                rows.setdefault(place, blank)[side] = outcome | run.usage.to_dict()
        return [rows[place] for place in sorted(rows)]
