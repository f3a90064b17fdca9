"""Grades a question with several right options, all of which a reply must pick, and no other."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from flowodds import Task
from flowodds_search import statement
from flowodds_search.graders import choice
from flowodds_search.graders.base import Grader, task_field
from flowodds_search.graders.picks import option_mentions
from flowodds_search.graders.references import accepted_answers, lacks_reference, reference
from flowodds_search.graders.selections import selected
from flowodds_search.sandbox import Sandbox

_BETWEEN = re.compile(r"\s*(?:[,;|/&+\uff0c、]|\band\b)+\s*(?:and\b\s*)?")
_LOWER_CASE_LIST = re.compile(r"(?m)(?:^|(?<=: ))[a-z](?:(?:, ?|,? and )[a-z])+(?=\.?$)")
_ALPHABET = 26


def _parted(text: str, count: int) -> str:
    """AC and "a, c" become A, C. Beyond Z, though, AC is one option."""

    def part(word: re.Match[str]) -> str:
        letters = list(word[0])
        is_list = letters == sorted(set(letters)) and ord(letters[-1]) - ord("A") < count <= _ALPHABET
        return ", ".join(letters) if is_list else word[0]

    text = _LOWER_CASE_LIST.sub(lambda match: match[0].upper().replace("AND", "and"), text)
    return re.sub(r"(?<![A-Za-z\d])[A-Z]{2,}(?![A-Za-z\d])", part, text)


def _right_places(task: Task, readings: Sequence[str]) -> frozenset[int] | None:
    options, listed = choice.options_of(task), statement.listed_in(reference(task))
    is_list = isinstance(listed, list | tuple)
    if is_list and len(listed) == len(options) > 2 and all(one in (0, 1) for one in listed):
        return frozenset(place for place, is_right in enumerate(listed) if is_right) or None
    answers = list(map(str, listed)) if is_list else accepted_answers(task)
    spellings = [answers]
    if len(answers) == 1:
        text = answers[0].strip("[]{} ")
        spellings += [_BETWEEN.split(_parted(text, len(options) or choice.WITHOUT_OPTIONS)), text.split()]
    for parts in spellings:
        for name in readings:
            places = [choice.READINGS[name](part, options) for part in parts]
            if places and None not in places:
                return frozenset(place for place in places if place is not None)
    return None


def _readings(tasks: Sequence[Task]) -> list[str]:
    """The one that makes sense of every reference, or else all of them."""
    likely = choice.likely_readings(tasks[0]) if tasks else []
    shared = (name for name in [*likely, "position"] if all(_right_places(task, [name]) for task in tasks))
    return [name] if (name := next(shared, None)) else likely


def _score(answer: str, task: Task, sandbox: Sandbox, readings: Sequence[str] = ()) -> float:
    options = list(choice.options_of(task).values())
    count = len(options) or choice.WITHOUT_OPTIONS
    # "AC" may also be a word in the options' own text.
    words = set(re.findall(r"\w+", " ".join(options)))
    spelled = re.sub(r"[A-Z]{2,}", lambda word: word[0].title() if word[0] in words else word[0], answer)
    find = functools.partial(option_mentions, options=options, count=count)
    given = selected(_parted(spelled, count), find, several=True)
    return float(given == _right_places(task, readings or _readings([task])))


def _problem(task: Task, readings: Sequence[str] = ()) -> str | None:
    if (lacking := lacks_reference(task)) or _right_places(task, readings or _readings([task])):
        return lacking
    return "its answer does not list the letters, the texts or the indexes of its options"


def _suits(tasks: Sequence[Task]) -> bool:
    if any(task_field(task, "ref_text") for task in tasks):
        return False
    readings = _readings(tasks)
    sizes = [len(_right_places(task, readings) or ()) for task in tasks]
    # One bad reference among options is an error to report.
    is_read = all(sizes) or (all(map(choice.options_of, tasks)) and sizes.count(0) < len(sizes) / 2)
    return is_read and max(sizes, default=0) > 1


def _fit(tasks: Sequence[Task]) -> Grader:
    readings = _readings(tasks)
    score = functools.partial(_score, readings=readings)
    problem = functools.partial(_problem, readings=readings)
    return replace(GRADER, score=score, problem=problem, version="".join(readings), fit=None)


GRADER = Grader(
    "multichoice", "the letters of all the right options", _score, _problem, suits=_suits, fit=_fit
)
