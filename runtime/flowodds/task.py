"""A problem that a workflow is asked to solve."""

from __future__ import annotations

from typing import Any

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.limits import require_text_within_limit


class Task:
    """The text a workflow sees, with whatever a grader needs (reference answer, tests) in `data`.

    Without an `id`, the task is named after its text.
    """

    __slots__ = ("data", "id", "text")

    def __init__(self, text: str, *, id: str | int | None = None, data: Any = None) -> None:
        label = "a task" if id is None else f"task {id!r}"
        self.text = _checked(text, label)
        self.id = f"t-{digest(text)[:12]}" if id is None else str(id)
        self.data = data

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Task):
            return NotImplemented
        return (self.id, self.text, self.data) == (other.id, other.text, other.data)

    def __hash__(self) -> int:
        return hash((self.id, self.text))

    def __repr__(self) -> str:
        shown = self.text if len(self.text) <= 40 else self.text[:37] + "..."
        return f"Task({shown!r}, id={self.id!r})"


def as_task(task: Task | str) -> Task:
    return task if isinstance(task, Task) else Task(task)


def task_text(task: Task | str) -> str:
    """The same as `as_task(task).text`, without the cost of naming the task."""
    return task.text if isinstance(task, Task) else _checked(task, "a task")


def _checked(text: object, label: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{label}: the text must be a string, not {type(text).__name__}")
    require_text_within_limit(text, label)
    return text
