"""A task as each party may see it. `statement.py` decides which fields belong to the question."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from flowodds import Task
from flowodds_search import statement
from flowodds_search.graders.choice import right_place, shared_reading
from flowodds_search.graders.references import ALIASES_NAME, REFERENCE_NAME, accepted_answers

_RATIONALE_NAME = re.compile(
    r"\w*solutions?|rationales?|explanations?|reasoning|cot(?:content)?|chainofthought|supportingfacts"
    r"|(?:correct|gold|expected|reference)(?:answer|output|response|code|label)\w*|answer(?:text|number|latex)"
)
_BOOKKEEPING_NAME = re.compile(r"(?:task|question|q|u|unique)?(?:id|idx|index)|benchmark|split|testimports")


def whole_task(task: Task) -> Task:
    """The task with its passage and options in its text, for the scorer and the optimizer."""
    text = statement.statement(task.text, task.data)
    return task if text == task.text else Task(text, id=task.id, data=task.data)


def visible_part(task: Task) -> Task:
    """All that a workflow may know of a task: never the reference, nor the tests that grade it."""
    shown = {
        "entry_point": statement.entry_point(task.data),
        "public_tests": statement.public_tests(task.data),
    }
    return Task(
        whole_task(task).text, id=task.id, data={name: value for name, value in shown.items() if value}
    )


def with_public_tests(task: Task) -> str:
    return statement.with_tests(task.text, task.data)


def reference_text(task: Task, among: Sequence[Task] = ()) -> str | None:
    """The reference for an optimizer to read. `among`, the task's set, settles what an index means."""
    return reference_reader(among)(task)


def reference_reader(tasks: Sequence[Task]) -> Callable[[Task], str | None]:
    shared = shared_reading(tasks)

    def read(task: Task) -> str | None:
        choices = list(statement.options(task.data).values())
        if choices and (place := right_place(task, shared)) is not None:
            return f"{statement.option_letter(place)}. {choices[place]}"
        return " | ".join(accepted_answers(task)) or None

    return read


def is_hidden_field(name: str) -> bool:
    """Whether a field of this name holds a reference, a rationale or the tests that grade an answer."""
    kinds = (REFERENCE_NAME, ALIASES_NAME, statement.TESTS_NAME, _RATIONALE_NAME)
    return any(kind.fullmatch(statement.folded(name)) for kind in kinds)


def unused_fields(tasks: Sequence[Task]) -> list[str]:
    """The fields that the LLM is not shown although nothing marks them as secret."""
    names = dict.fromkeys(str(name) for task in tasks if isinstance(task.data, Mapping) for name in task.data)
    return [
        name
        for name in names
        if not (statement.is_shown(name) or is_hidden_field(name))
        and not _BOOKKEEPING_NAME.fullmatch(statement.folded(name))
    ]
