"""A function of the user's as a grader."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from flowodds import Task
from flowodds.digest import digest
from flowodds_search.errors import SearchStopped
from flowodds_search.graders.base import Grader
from flowodds_search.sandbox import Sandbox


def function_grader(function: Callable[[str, Task], float]) -> Grader:
    name = getattr(function, "__name__", type(function).__name__)

    def score(answer: str, task: Task, sandbox: Sandbox) -> float:
        try:
            value = float(function(answer, task))
        except Exception as error:
            raise SearchStopped(f"the grader {name} failed on task {task.id!r}: {error!r}") from error
        if not 0 <= value <= 1:
            raise SearchStopped(f"the grader {name} gave {value} on task {task.id!r}, outside 0 to 1")
        return value

    # An edit to the function's file must not leave the old scores in use.
    source = Path(getattr(getattr(function, "__code__", None), "co_filename", ""))
    version = digest(source.read_text("latin-1")) if source.is_file() else ""
    return Grader(f"{name}()", "the form that the task asks for", score, version=version)
