"""What runs a candidate on a task: the user's function, or the search package's LLM calls."""

from __future__ import annotations

from collections.abc import Awaitable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from flowodds.errors import FlowoddsError
from flowodds.task import Task
from flowodds.workflow import Workflow


class Measured(NamedTuple):
    """`score` is whatever the evaluation gave; the race judges it. `error` is the candidate's own failure."""

    score: Any
    cost: Any = None
    seconds: Any = None
    answer: str | None = None
    error: str | None = None


class Bill(NamedTuple):
    """An amount is None where it is not known."""

    calls: float | None = None
    tokens: float | None = None
    dollars: float | None = None


class Stop(BaseException):
    """No evaluation can run any more. It is no `Exception`, which a race would count as one more outage."""

    def __init__(self, reason: Literal["budget", "cap", "outage", "interrupted"], cause: str) -> None:
        super().__init__(cause)
        self.reason = reason


class Evaluator(Protocol):
    """Making one checks its input and spends nothing.

    Attributes:
        grader: a name for people.
        terms: a digest of all that decides a score, beside the candidate and the task.
        cost_unit: "dollars", "tokens", or None for the user's own. It is set back to the unit of the costs
            that a resumed journal holds.
        timeout: the seconds after which an evaluation scores 0.
    """

    grader: str
    terms: str
    cost_unit: str | None
    timeout: float | None

    def open(self, folder: Path) -> None: ...

    def close(self) -> None: ...

    def evaluate(self, workflow: Workflow, task: Task, sample: str) -> Measured | Awaitable[Measured]:
        """Evaluations with the same `sample` are the same one, and need not be paid for again."""

    def affordable(self) -> float:
        """About how many more evaluations its own caps allow."""

    def spent(self) -> Bill:
        """All that was charged against those caps."""

    def expected(self, workflow: Workflow | None) -> Bill:
        """An estimate for one evaluation with its grading, or for the grading alone."""


def llm_evaluator(
    candidates: Sequence[Workflow], tasks: Sequence[Task], options: Mapping[str, Any]
) -> Evaluator:
    from importlib.metadata import entry_points

    for entry in entry_points(group="flowodds.evaluators", name="llm"):
        return entry.load()(candidates, tasks, options)
    raise FlowoddsError(
        '--llm cannot find the search package: run pip install ".[search]" in a clone of flowodds'
    )
