"""What every grader is."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flowodds import Task
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds_search.llm.caller import LLM, Caller
from flowodds_search.sandbox import Sandbox

# Raise this when any answer or reference is read differently, so that journals grade their replies again.
_READING = "3"


@dataclass(frozen=True)
class Grader:
    """`answer_format` tells workflows what to reply with. `problem` says why a task cannot be graded.

    Attributes:
        version: changes whenever the same answer could get another score.
        suits: whether these tasks should get this grader when none is named.
        fit: gives the grader for a set of tasks, where only the set shows how to read a reference.
        judge: takes the place of `score` in a grader that calls an LLM.
        llm: the one that `judge` asks; None for the executor.
    """

    name: str
    answer_format: str
    score: Callable[[str, Task, Sandbox], float]
    problem: Callable[[Task], str | None] = lambda task: None
    runs_code: bool = False
    version: str = ""
    suits: Callable[[Sequence[Task]], bool] = lambda tasks: False
    fit: Callable[[Sequence[Task]], Grader] | None = None
    judge: Callable[[str, Task, Caller, LLM], float] | None = None
    llm: LLM | None = None

    @property
    def calls(self) -> int:
        """The usual number of LLM calls for one grade."""
        return int(self.judge is not None)

    @property
    def terms(self) -> str:
        """A stored grade holds only under the same terms."""
        return digest(_READING, self.name, self.version)

    def grade(self, answer: str, task: Task, sandbox: Sandbox, caller: Caller, llm: LLM) -> float:
        """The score, by whichever means. `llm` is the executor."""
        return self.judge(answer, task, caller, llm) if self.judge else self.score(answer, task, sandbox)

    def require(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            if problem := self.problem(task):
                raise InputError(f"task {task.id!r} cannot be graded as {self.name!r}: {problem}")


def task_field(task: Task, name: str) -> Any:
    return task.data.get(name) if isinstance(task.data, Mapping) else None
