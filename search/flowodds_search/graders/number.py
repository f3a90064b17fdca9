"""Grades an answer that is one number."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from flowodds import Task
from flowodds_search.graders.base import Grader, task_field
from flowodds_search.graders.numerals import Numeral, has_decimal_comma, numerals, plain, with_digits
from flowodds_search.graders.references import accepted_answers, lacks_reference, reference
from flowodds_search.llm.replies import last_boxed, stated_answers
from flowodds_search.llm.thinking import without_thinking
from flowodds_search.sandbox import Sandbox

# By what they measure: their names, and their size in the smallest.
_UNITS = {
    "length": {"mm|millimet(?:er|re)s?": 1, "cm|centimet(?:er|re)s?": 10, "m|met(?:er|re)s?": 10**3,
               "km|kilomet(?:er|re)s?": 10**6},
    "mass": {"mg|milligrams?": 1, "g|grams?": 10**3, "kg|kilograms?": 10**6},
    "volume": {"ml|millilit(?:er|re)s?": 1, "l|lit(?:er|re)s?": 10**3},
    "time": {"s|secs?|seconds?": 1, "mins?|minutes?": 60, "h|hrs?|hours?": 3600, "days?": 86_400},
}  # fmt: skip
_UNIT_NAMES = "|".join(names for sizes in _UNITS.values() for names in sizes)
_UNIT_WORD = r"(?:°|[^\W\d_]|\^-?\d|[/.·])+"
_UNIT = re.compile(
    rf"(?:(?: |(?=°|[^\x00-\u03ff]|(?:{_UNIT_NAMES})\b)){_UNIT_WORD}(?: {_UNIT_WORD}){{0,2}})?\.?"
)
# After a number, these make it a term, a date or a name.
_NO_UNIT = re.compile(r" (?:pi|π|[inxyz]|BCE?|AD|[ap]\.?m\.?|[A-Z][a-z]{2,}.*)")
_ASIDE = re.compile(r"(?<=[.!?])\s+(?=[A-Z])|。|\n| \((?=[^()]*\)(?!\s?[-+*/=]))|\b(?:because|since|where)\b")
_CONDITION = re.compile(
    r"\b(?:after|in|for|over|within|per|every|on|from|with|out of|than)(?: (?:the|all|those|a|first|next))* $",
    re.IGNORECASE,
)
_TOLERANCE, _RELATIVE_TOLERANCE = Fraction(1, 10**6), Fraction(1, 10**4)


class Quantity(NamedTuple):
    value: Fraction
    scale: Fraction
    measure: str | None = None
    unit: int = 1

    def equals(self, expected: Quantity) -> bool:
        """A scale that only one side gives may be meant or not: 25% is both 0.25 and 25."""
        unit = Fraction(self.unit, expected.unit) if self.measure and self.measure == expected.measure else 1
        pairs = [(self.value * self.scale * unit, expected.value * expected.scale)]
        if (self.scale == 1) != (expected.scale == 1):
            pairs.append((self.value * unit, expected.value))
        return any(abs(a - b) <= min(_TOLERANCE, abs(b) * _RELATIVE_TOLERANCE) for a, b in pairs)


def lone_quantity(text: str, decimal_comma: bool = False) -> Quantity | None:
    """The quantity that the text is, with at most a unit beside it."""
    text = re.sub(r"^(?:[a-zA-Z] ?= ?|\+|[A-Z]{3} )", "", with_digits(plain(text)))
    found = numerals(text, decimal_comma)
    if len(found) != 1 or found[0].start:
        return None
    rest = text[found[0].end :]
    return _quantity(text, found[0]) if _UNIT.fullmatch(rest) and not _NO_UNIT.fullmatch(rest) else None


def has_number_reference(task: Task) -> bool:
    return _problem(task) is None


def _final_references(task: Task) -> list[str]:
    return [last_boxed(text) or text.rpartition("####")[2] for text in accepted_answers(task)]


def _expected(task: Task, decimal_comma: bool) -> list[Quantity]:
    # A number that was stored as one is written with a point, whatever the file's language.
    decimal_comma &= not isinstance(reference(task), float)
    return [found for text in _final_references(task) if (found := lone_quantity(text, decimal_comma))]


def _quantity(text: str, numeral: Numeral) -> Quantity:
    for measure, sizes in _UNITS.items():
        for names, size in sizes.items():
            if re.match(rf" ?(?:{names})(?![\w^/])", text[numeral.end : numeral.end + 16], re.IGNORECASE):
                return Quantity(numeral.value, numeral.scale, measure, size)
    return Quantity(numeral.value, numeral.scale)


def _given(answer: str, question: str, decimal_comma: bool) -> Quantity | None:
    """From the stated answer, or else from the last sentence that holds a number."""
    known = {numeral.value for numeral in numerals(with_digits(plain(question)), decimal_comma)}
    for stated in stated_answers(answer):
        for text in (plain(stated), with_digits(plain(stated))):
            if clause := next((part for part in _ASIDE.split(text) if numerals(part)), None):
                return _conclusion(clause, known, decimal_comma, is_stated=True)
    text = plain(answer)
    first_line, _, rest = text.partition("\n")
    if re.match(r"\s*(?:explanation|reasoning|because|here is|here's)\b", rest, re.IGNORECASE) and (
        opening := lone_quantity(first_line, decimal_comma)
    ):
        return opening
    if not numerals(text):
        text = with_digits(text)
    sentences = (part for part in reversed(re.split(r"(?<=[.!?])\s+|[\n。]", text)) if numerals(part))
    sentence = next(sentences, "")
    outside = re.sub(r" \([^()]*\)(?=\W*$)", "", sentence)
    return _conclusion(outside if numerals(outside) else sentence, known, decimal_comma, is_stated=False)


def _conclusion(text: str, known: set[Fraction], decimal_comma: bool, is_stated: bool) -> Quantity | None:
    result = text.rpartition("=")[2]
    text = (result if numerals(result) else text).strip()
    found = numerals(text, decimal_comma)
    if not found:
        return None
    # In "18 eggs after 3 days", the 3 only repeats the question.
    own = [
        n for n in found if not (n.value in known and _CONDITION.search(text[max(0, n.start - 30) : n.start]))
    ]
    chosen = (own or found)[0 if is_stated else -1]
    for left, right in pairwise(found):
        if (
            chosen in (left, right)
            and text[left.end : right.start].strip(" ,") == "or"
            and _differ(left, right)
        ):
            return None
    return _quantity(text, chosen)


def _differ(left: Numeral, right: Numeral) -> bool:
    """1/3 or 0.33 is one answer, written twice."""
    a, b = left.value * left.scale, right.value * right.scale
    return a != b and (a.denominator == b.denominator == 1 or abs(a - b) > abs(a) / 50)


def _score(answer: str, task: Task, sandbox: Sandbox, decimal_comma: bool = False) -> float:
    # Where the references have decimal commas, a model may answer in their manner or in its own.
    given = [_given(without_thinking(answer), task.text, comma) for comma in {False, decimal_comma}]
    return float(any(g and g.equals(expected) for g in given for expected in _expected(task, decimal_comma)))


def _problem(task: Task) -> str | None:
    return lacks_reference(task) or (None if _expected(task, False) else "its answer is not a number")


def _suits(tasks: Sequence[Task]) -> bool:
    return not any(task_field(task, "ref_text") or _problem(task) for task in tasks)


def _fit(tasks: Sequence[Task]) -> Grader:
    texts = [plain(text) for task in tasks for text in _final_references(task)]
    has_points = any(re.search(r"\.(?:\d\d?|\d{4,})(?!\d)", text) for text in texts)
    if has_points or not any(map(has_decimal_comma, texts)):
        return replace(GRADER, fit=None)
    return replace(GRADER, score=functools.partial(_score, decimal_comma=True), version="comma", fit=None)


GRADER = Grader("number", "a single number", _score, _problem, suits=_suits, fit=_fit)
