"""What the three loops share: splitting tasks, ending cleanly, and measuring the winner on held-out tasks."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import random
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from flowodds import Task
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.task import as_task
from flowodds_search.errors import CapReached, SearchStopped
from flowodds_search.graders import Grader
from flowodds_search.guidance import guide_identity
from flowodds_search.llm.caps import Usage
from flowodds_search.session import Job, Program, Session

HELD_OUT_CAP_SHARE = 0.2
_LAST_RACE_CAP_SHARE = 0.1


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


@dataclass
class Measured:
    """Scores of real runs. There are fewer than `tasks` if a cap or outages came first."""

    tasks: int
    scores: list[float] = field(default_factory=list)

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    def to_dict(self) -> dict[str, Any]:
        count = len(self.scores)
        error = statistics.stdev(self.scores) / math.sqrt(count) if count > 1 else None
        return {"score": self.mean, "standard_error": error, "measured": count, "tasks": self.tasks}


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

    def save(self, folder: str | Path) -> None:
        """Write the winner, summary.json and curve.png."""
        from flowodds_search.output import write_output

        write_output(self, Path(folder))


class Loop:
    """A subclass searches in `run`, and can name its best at any moment."""

    method: ClassVar[str]

    def __init__(
        self, session: Session, tasks: Sequence[Task], grader: Grader, scorer: Any, settings: Any
    ) -> None:
        if not tasks:
            raise InputError("a search needs at least one task")
        self.session, self.tasks, self.grader = session, list(tasks), grader
        self.scorer, self.settings = scorer, settings
        self.curve: list[Point] = []
        self.notes: list[str] = []

    def run(self) -> None:
        raise NotImplementedError

    def best(self) -> tuple[Winner, float] | None:
        raise NotImplementedError

    def finish(self, tasks: Sequence[Task], result: SearchResult) -> None:
        """Add to the result, once the winner has been measured on the held-out tasks."""

    def checkpoint(self, step: str) -> None:
        if best := self.best():
            winner, score = best
            self.curve.append(Point(self.session.progress.calls, score, winner))
            self.session.report(
                f"{self.session.progress.calls:>7,} calls  {step}: {winner.name} (estimate {score:.1%})"
            )

    def train_then_race(self, train: Callable[[], None], race: Callable[[], None]) -> None:
        """Keep a little of the caps for a last race, so that measurements pick the winner even at a cap."""
        try:
            with self.session.keeping(_LAST_RACE_CAP_SHARE):
                train()
        except CapReached:
            race()
            raise
        race()

    def conduct(self, held_out: Sequence[Task], embedder: Any = None) -> SearchResult:
        session = self.session
        self._claim_journal(held_out)
        session._is_searching = True
        settings, measured = dataclasses.asdict(self.settings), Measured(len(held_out))
        result = SearchResult(
            self.method, self.scorer is not None, self.grader.name, session.executor.name, settings, measured
        )
        result.guide = guide_identity(self.scorer, embedder)
        session.receipts.guidance.begin(result.guide)
        with _noting_stop(result), session.keeping(HELD_OUT_CAP_SHARE if held_out else 0):
            self.run()
        self.checkpoint("best")
        result.curve, result.search_calls = self.curve, session.progress.calls
        if self.curve:
            result.winner = winner = self.curve[-1].winner
            if result.reason in ("finished", "cap"):
                with _noting_stop(result):
                    self.measure_into(measured, winner, held_out)
                    self.finish(held_out, result)
        result.spent, result.notes = session.spent, self.notes
        if session.receipts.guidance.warning:
            result.notes.append(session.receipts.guidance.warning)
        if cut_off := len(session.receipts.cut_off):
            result.notes.append(f"{cut_off} replies were cut off at their token limit; see --reply-tokens")
        if session.unmeasured:
            result.notes.append(f"{session.unmeasured} runs had no outcome, and count neither way")
        if session.caller.last_failure and session.caller.last_failure not in result.message:
            result.notes.append(f"the last failed request: {session.caller.last_failure}")
        return result

    def measure_into(self, measured: Measured, winner: Winner, tasks: Sequence[Task]) -> None:
        for result in self.session.measure(jobs_for(winner, tasks, self.session), self.grader, final=True):
            if result is not None:
                measured.scores.append(result.score)

    def _claim_journal(self, held_out: Sequence[Task]) -> None:
        searched = {task.text for task in self.tasks}
        for task in held_out:
            if task.text in searched:
                raise InputError(f"held-out task {task.id!r} is also among the tasks to search on")
        if self.grader.runs_code:
            self.session.sandbox.require()
        self.session.receipts.claim(
            identity_of(self.method, self.session, self.grader, [*self.tasks, *held_out])
        )


def identity_of(
    method: str, session: Session, grader: Grader | None, tasks: Sequence[Task]
) -> dict[str, str]:
    """What must stay the same for a journal's results to be reused. Caps and settings may change."""
    rows = sorted(json.dumps([task.id, task.text, task.data], default=_stable) for task in tasks)
    return {
        "method": method,
        "model": session.executor.name,
        "grader": grader.name if grader else "",
        "tasks": digest(*rows),
    }


def jobs_for(winner: Runnable, tasks: Sequence[Task], session: Session) -> list[Job]:
    programs = winner.programs(tasks, session.executor.name) if tasks else []
    return [Job(program, task) for program, task in zip(programs, tasks, strict=True)]


def split_tasks(
    tasks: Sequence[Task | str], share: float = 0.2, seed: int = 0
) -> tuple[list[Task], list[Task]]:
    """Shuffle into (tasks to search on, held-out tasks). Tasks with the same text stay on one side."""
    if not 0 <= share < 1:
        raise InputError(f"the held-out share must be at least 0 and below 1, not {share}")
    groups: dict[str, list[Task]] = {}
    for task in map(as_task, tasks):
        groups.setdefault(task.text, []).append(task)
    shuffled = random.Random(seed).sample(list(groups.values()), len(groups))
    count = max(0, min(math.ceil(share * len(groups) - 1e-9), len(groups) - 1))
    return [t for group in shuffled[count:] for t in group], [t for group in shuffled[:count] for t in group]


def require_at_least(settings: Any, **lowest: float) -> None:
    for name, bound in lowest.items():
        value = getattr(settings, name)
        if not (math.isfinite(value) and value >= bound):
            raise InputError(f"{name} must be {bound:g} or more, not {value}")


def _stable(value: object) -> str:
    """An object's repr may hold its address, which would make a resumed search look like another."""
    return type(value).__name__


@contextlib.contextmanager
def _noting_stop(result: SearchResult) -> Iterator[None]:
    try:
        yield
    except SearchStopped as stop:
        if result.reason == "finished" or not isinstance(stop, CapReached):
            result.reason, result.message = stop.reason, str(stop)
