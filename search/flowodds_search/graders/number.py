"""Grades an answer that is one number."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from flowodds import Task
from flowodds_search.graders.base import Grader, task_field
from flowodds_search.graders.conclusions import concluded
from flowodds_search.graders.f1 import truth_in
from flowodds_search.graders.numerals import has_decimal_comma, plain
from flowodds_search.graders.quantities import Quantity, lone_quantity
from flowodds_search.graders.references import final_answers, lacks_reference, reference, reference_field
from flowodds_search.llm.thinking import without_thinking
from flowodds_search.sandbox import Sandbox


def has_number_reference(task: Task) -> bool:
    return _problem(task) is None


def _expected(task: Task, decimal_comma: bool) -> list[Quantity]:
    # A number that was stored as one is written with a point, whatever the file's language.
    decimal_comma &= not isinstance(reference(task), float)
    return [found for text in final_answers(task) if (found := lone_quantity(text, decimal_comma))]


def _score(answer: str, task: Task, sandbox: Sandbox, decimal_comma: bool = False) -> float:
    answer = without_thinking(answer)
    # BoolQ and its kin store yes and no as the labels 1 and 0.
    if (
        reference_field(task) == "label"
        and (label := str(reference(task))) in ("0", "1")
        and (said := truth_in(answer)) is not None
    ):
        return float(said == int(label))
    # Where the references have decimal commas, a model may answer in their manner or in its own.
    given = [q for comma in {False, decimal_comma} for q in concluded(answer, task.text, comma)]
    return float(any(q.equals(expected) for expected in _expected(task, decimal_comma) for q in given))


def _problem(task: Task) -> str | None:
    return lacks_reference(task) or (None if _expected(task, False) else "its answer is not a number")


def _suits(tasks: Sequence[Task]) -> bool:
    return not any(task_field(task, "ref_text") or _problem(task) for task in tasks)


def _fit(tasks: Sequence[Task]) -> Grader:
    texts = [plain(text) for task in tasks for text in final_answers(task)]
    has_points = any(re.search(r"\.(?:\d\d?|\d{4,})(?!\d)", text) for text in texts)
    if has_points or not any(map(has_decimal_comma, texts)):
        return replace(GRADER, fit=None)
    return replace(GRADER, score=functools.partial(_score, decimal_comma=True), version="comma", fit=None)


GRADER = Grader("number", "a single number", _score, _problem, suits=_suits, fit=_fit)
