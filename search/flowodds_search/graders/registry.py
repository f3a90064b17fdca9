"""The graders by name, and the choice of one for a set of tasks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from flowodds import Task
from flowodds.errors import InputError
from flowodds_search.graders import choice, code, f1, mathematics, number
from flowodds_search.graders.base import Grader
from flowodds_search.graders.custom import function_grader

# The most specific first.
GRADERS = {
    grader.name: grader
    for grader in (
        code.GRADER,
        choice.GRADER,
        number.GRADER,
        mathematics.GRADER,
        f1.GRADER,
    )
}


def detect_grader(tasks: Sequence[Task]) -> Grader:
    """The most specific grader that fits every task."""
    grader = next(grader for grader in GRADERS.values() if grader.suits(tasks))
    return grader.fit(tasks) if grader.fit else grader


def as_grader(grader: Grader | Callable[[str, Task], float] | str | None, tasks: Sequence[Task]) -> Grader:
    """Accept a grader, its name, a function of (answer, task), or None to detect one; fit it to `tasks`."""
    if grader is None:
        grader = detect_grader(tasks)
    elif isinstance(grader, str):
        if grader not in GRADERS:
            raise InputError(
                f"there is no grader {grader!r}; choose from {', '.join(GRADERS)}, or give a judge a rubric"
            )
        grader = GRADERS[grader]
    elif not isinstance(grader, Grader):
        grader = function_grader(grader)
    if grader.fit:
        grader = grader.fit(tasks)
    grader.require(tasks)
    return grader
