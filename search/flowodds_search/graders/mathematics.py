"""Grades a mathematical expression, by math-verify unless the text alone decides."""

from __future__ import annotations

import dataclasses
import importlib.util
import re
from collections.abc import Sequence

from flowodds import Task
from flowodds.errors import MissingExtraError
from flowodds_search.errors import Outage
from flowodds_search.graders import number
from flowodds_search.graders.base import Grader, task_field
from flowodds_search.graders.quantities import lone_quantity
from flowodds_search.graders.references import final_answers, lacks_reference, reference
from flowodds_search.llm.replies import stated_answer
from flowodds_search.llm.thinking import without_thinking
from flowodds_search.sandbox import Sandbox

_LAYOUT = re.compile(r"\\(?:left|right|displaystyle)(?![a-z])|(?<!\\)\\[!,;: ]|(?<=\\)[dt](?=frac)|\s")
_DELIMITED = re.compile(r"\$\$?([^$]+)\$\$?|\\\((.+?)\\\)|\\\[(.+?)\\\]", re.DOTALL)
# A word after a number may be a unit or a factor, so math-verify decides those.
_BARE_NUMBER = re.compile(r"(?:\\[dt]?frac|[^a-zA-Z])+")
_PROSE = re.compile(r"(?:\b[a-zA-Z]{2,}\b[^a-zA-Z]+){3}[a-zA-Z]{2}")
_SYMBOLIC = re.compile(r"[\\^√π]|\b(?:root|sqrt|pi|squared|times)\b")


def _expression(text: str) -> str:
    text = text.strip().rstrip(".").strip("* ")
    whole = _DELIMITED.fullmatch(text)
    return (whole[whole.lastindex or 0] if whole else text).strip().rstrip(".")


def _is_equal(given: str, expected: str, sandbox: Sandbox) -> bool:
    if _LAYOUT.sub("", given) == _LAYOUT.sub("", expected):
        return True
    a, b = (lone_quantity(text) if _BARE_NUMBER.fullmatch(text) else None for text in (given, expected))
    if a and b and a.equals(b):
        return True
    if not given or all(re.fullmatch(r"-?\d+", text) for text in (given, expected)):
        return False
    # math-verify hands the answer to SymPy, which can compute without end, and can only time itself out
    # on the main thread. It is a library and not generated code, so it needs limits but no isolation.
    limited = dataclasses.replace(sandbox, allow_unisolated=True, seconds=60.0)
    readings = [given] if _DELIMITED.search(given) else [f"${given}$", given]
    result = limited.run_program(
        "from math_verify import parse, verify\nprint('loaded', flush=True)",
        expression=f"verify(parse({f'${expected}$'!r}), {' or '.join(f'parse({r!r})' for r in readings)})",
    )
    if "loaded" not in result.printed:
        raise Outage(f"math-verify did not load: {result.error}")
    return result.value == "True"


def _score(answer: str, task: Task, sandbox: Sandbox) -> float:
    answer = without_thinking(answer)
    stated = stated_answer(answer)
    given = _expression(stated or answer)
    if stated and _PROSE.search(given) and not _SYMBOLIC.search(given) and number.has_number_reference(task):
        return number.GRADER.score(answer, task, sandbox)
    return float(any(_is_equal(given, _expression(text), sandbox) for text in final_answers(task)))


def _problem(task: Task) -> str | None:
    if importlib.util.find_spec("math_verify") is None:
        raise MissingExtraError("Grading mathematics", "search")
    return lacks_reference(task)


def _suits(tasks: Sequence[Task]) -> bool:
    if any(re.search(r"\\[a-z]+\{|\\(?:pi|infty)\b", str(reference(task))) for task in tasks):
        return True
    # A few odd references among numbers, as in AIME, do not make a set of questions about text.
    numbers = sum(number.has_number_reference(task) and not task_field(task, "ref_text") for task in tasks)
    return numbers >= 0.9 * len(tasks)


GRADER = Grader("math", "the simplified result inside \\boxed{}", _score, _problem, suits=_suits)
