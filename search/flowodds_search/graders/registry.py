"""The graders by name, and the choice of one for a set of tasks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from flowodds import Task
from flowodds.errors import InputError
from flowodds.storage.journal import is_journal
from flowodds.storage.log import read_log
from flowodds.storage.versions import JOURNAL
from flowodds_search.graders import choice, code, f1, label, mathematics, multichoice, number
from flowodds_search.graders.base import Grader
from flowodds_search.graders.custom import function_grader

# The most specific first.
GRADERS = {
    grader.name: grader
    for grader in (
        code.GRADER,
        multichoice.GRADER,
        choice.GRADER,
        number.GRADER,
        mathematics.GRADER,
        label.GRADER,
        f1.GRADER,
    )
}


def detect_grader(tasks: Sequence[Task]) -> Grader:
    """The most specific grader that fits every task."""
    grader = next(grader for grader in GRADERS.values() if grader.suits(tasks))
    return grader.fit(tasks) if grader.fit else grader


def as_grader(
    grader: Grader | Callable[[str, Task], float] | str | None,
    tasks: Sequence[Task],
    journal: Path | None = None,
) -> Grader:
    """Accept a grader, its name, a function of (answer, task), or None to detect one; fit it to `tasks`.

    A search in `journal` that began with F1 keeps it, where labels would be detected today.
    """
    if grader is None:
        grader = detect_grader(tasks)
        if grader.name in (label.GRADER.name, multichoice.GRADER.name) and _grader_in(journal) == "f1":
            grader = f1.GRADER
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


def _grader_in(journal: Path | None) -> str | None:
    records = read_log(journal, JOURNAL) if journal and is_journal(journal) else []
    if not any(record.get("type") == "result" for record in records):
        return None
    searches = [record["identity"] for record in records if record.get("type") == "search"]
    return searches[-1].get("grader") if searches else None
