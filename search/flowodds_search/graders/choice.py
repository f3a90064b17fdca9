"""Grades a multiple-choice answer. The reference may be a letter, a label, an index or an option's text."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from flowodds import Task
from flowodds_search import statement
from flowodds_search.graders.base import Grader, task_field
from flowodds_search.graders.picks import comparable, picked
from flowodds_search.graders.references import accepted_answers, lacks_reference, reference, reference_field
from flowodds_search.llm.thinking import without_thinking
from flowodds_search.sandbox import Sandbox

# From a reference's text and the options by label to the right option's place.
Reading = Callable[[str, dict[str, str]], int | None]

WITHOUT_OPTIONS = 10
_LETTER = re.compile(
    r"(?i:option |choice )?[(\[]?([A-Za-z]|[A-Z]{2})[)\].:]{0,2}(?:(?<=[)\].:])\s+(.+))?", re.DOTALL
)
_OPTION_IN_TEXT = re.compile(r"(?:^|\s)\(?([A-Z])[).:]\s+(.+?)(?=\s+\(?[A-Z][).:]\s|$)", re.MULTILINE)


def _as_letter(text: str, options: dict[str, str]) -> int | None:
    match, texts = _LETTER.fullmatch(text), list(options.values())
    letters = [statement.option_letter(place) for place in range(len(texts) or WITHOUT_OPTIONS)]
    if not match or match[1].upper() not in letters:
        return None
    place = letters.index(match[1].upper())
    # "E. coli" is no option E, unless that option is "coli".
    return place if not match[2] or (texts and comparable(match[2]) == comparable(texts[place])) else None


def _as_label(text: str, options: dict[str, str]) -> int | None:
    return list(options).index(text) if text in options else None


def _as_text(text: str, options: dict[str, str]) -> int | None:
    for form in (str.strip, comparable):
        if form(text) in (texts := list(map(form, options.values()))):
            return texts.index(form(text))
    return None


def _as_index(text: str, options: dict[str, str], first: int = 0) -> int | None:
    whole = re.fullmatch(r"(\d{1,4})(?:\.0)?", text)
    return int(whole[1]) - first if whole and 0 <= int(whole[1]) - first < len(options) else None


READINGS: dict[str, Reading] = {
    "letter": _as_letter,
    "label": _as_label,
    "text": _as_text,
    "index": _as_index,
    "position": functools.partial(_as_index, first=1),
}


def options_of(task: Task) -> dict[str, str]:
    """From the task's fields, or else from a lettered list in its text."""
    if listed := statement.options(task.data):
        return listed
    inline = dict(_OPTION_IN_TEXT.findall(task.text))
    is_list = len(inline) > 1 and sorted(inline) == list(map(statement.option_letter, range(len(inline))))
    return dict(sorted(inline.items())) if is_list else {}


def likely_readings(task: Task) -> list[str]:
    field = statement.folded(reference_field(task))
    if field == "label" or field.endswith(("index", "idx")):
        return ["letter", "index", "label", "text"]
    is_integer = type(reference(task)) is int
    return ["letter", "label", *(("index", "text") if is_integer else ("text", "index"))]


def _read(task: Task, readings: Sequence[str]) -> int | None:
    answers, options = accepted_answers(task), options_of(task)
    places = (READINGS[name](answers[0], options) for name in readings if len(answers) == 1)
    return next((place for place in places if place is not None), None)


def shared_reading(tasks: Sequence[Task]) -> list[str]:
    """The one that makes sense of every reference, if any does: a 2 may be an index, or an option's text."""
    for name in [*likely_readings(tasks[0]), "position"] if tasks else []:
        if all(_read(task, [name]) is not None for task in tasks):
            return [name]
    return []


def right_place(task: Task, shared: Sequence[str]) -> int | None:
    return _read(task, [*shared, *likely_readings(task)])


def _score(answer: str, task: Task, sandbox: Sandbox, shared: Sequence[str] = ()) -> float:
    options = list(options_of(task).values())
    place, right = (
        picked(without_thinking(answer), options, len(options) or WITHOUT_OPTIONS),
        right_place(task, shared),
    )
    if place is None or right is None:
        return 0.0
    return float(place == right or (bool(options) and options[place] == options[right]))


def _problem(task: Task, shared: Sequence[str] = ()) -> str | None:
    if (lacking := lacks_reference(task)) or right_place(task, shared) is not None:
        return lacking
    if count := len(options_of(task)):
        return f"its answer is not the letter, the text or the index (from 0) of one of its {count} options"
    return "its answer is not a letter from A to J, and it has no options"


def _suits(tasks: Sequence[Task]) -> bool:
    if not tasks or any(task_field(task, "ref_text") for task in tasks):
        return False
    # One bad reference among options is an error to report, and no reason to grade indexes as numbers.
    if all(statement.options(task.data) for task in tasks):
        readable = sum(right_place(task, ["position"]) is not None for task in tasks)
        return readable > len(tasks) / 2 and all(len(accepted_answers(task)) <= 1 for task in tasks)
    return all(
        _read(task, likely_readings(task) if statement.options(task.data) else ["letter"]) is not None
        for task in tasks
    )


def _fit(tasks: Sequence[Task]) -> Grader:
    shared = shared_reading(tasks)
    score, problem = functools.partial(_score, shared=shared), functools.partial(_problem, shared=shared)
    return replace(GRADER, score=score, problem=problem, version="".join(shared), fit=None)


GRADER = Grader("choice", "the letter of the right option", _score, _problem, suits=_suits, fit=_fit)
