"""Grades a short text by the words that it shares with the reference."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from fractions import Fraction
from itertools import product

from flowodds import Task
from flowodds_search.graders.base import Grader
from flowodds_search.graders.numerals import numerals, plain, with_digits
from flowodds_search.graders.references import accepted_answers, lacks_reference, reference
from flowodds_search.llm.replies import stated_answer
from flowodds_search.llm.thinking import without_thinking
from flowodds_search.sandbox import Sandbox

_ARTICLES = ("a", "an", "the")
TRUTH = {"yes": True, "true": True, "no": False, "false": False}
_OPENING_TRUTH = re.compile(
    r"\W*(yes|no|true|false)\s*(?:[^\w\s](?!\s?\d)|\n|$|(?<= )(?:it|the|there|they|s?he|you|because)\b)",
    re.IGNORECASE,
)
_CLOSING_TRUTH = re.compile(r"(\bnot |n't |\bor |/)?\b(yes|no|true|false)\W*\Z", re.IGNORECASE)
# Chinese, Japanese and Thai have no spaces, so each character stands for a word.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")


def token_f1(answer: str, expected: str) -> float:
    """Case, accents, punctuation and articles do not count. Numbers count by value, and must not conflict."""
    manners = product((" ", ""), (True, False))
    return max(_f1(_tokens(answer, *manner), _tokens(expected, *manner)) for manner in manners)


def _f1(given: Counter[str | Fraction], expected: Counter[str | Fraction]) -> float:
    numbers = [{token for token in side if isinstance(token, Fraction)} for side in (given, expected)]
    if not given or not expected or (all(numbers) and numbers[0].isdisjoint(numbers[1])):
        return float(given == expected)
    return 2 * (given & expected).total() / (given.total() + expected.total())


def _tokens(original: str, hyphen: str, scaled: bool) -> Counter[str | Fraction]:
    """A hyphen may join words or part them, and "1.6 million" may stand for 1.6 or for 1,600,000."""
    text, end = with_digits(plain(original)), 0
    tokens: list[str | Fraction] = []
    for numeral in numerals(text):
        tokens += [
            *_words(text[end : numeral.start], hyphen),
            numeral.value * (numeral.scale if scaled else 1),
        ]
        end = numeral.end + 2 * bool(re.match(r"(?:st|nd|rd|th)\b", text[numeral.end : numeral.end + 3]))
    tokens += _words(text[end:], hyphen)
    return Counter([token for token in tokens if token not in _ARTICLES] or tokens or original.split())


def _words(text: str, hyphen: str) -> list[str]:
    text = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", text.casefold()))
    text = re.sub(r"(?<=\b[a-z])(?:\+\+|#)", lambda sign: "sharp" if sign[0] == "#" else "plusplus", text)
    text = re.sub(r"['.]", "", unicodedata.normalize("NFC", text)).replace("-", hyphen).replace("&", " and ")
    spaced = "".join(" " if unicodedata.category(letter)[0] in "PSC" else letter for letter in text)
    return _UNSPACED.sub(r" \g<0> ", spaced).split()


def truth_in(reply: str) -> bool | None:
    """The yes or no with which a reply's answer opens, or else ends."""
    text = plain(stated_answer(reply) or reply)
    if opening := _OPENING_TRUTH.match(text):
        return TRUTH[opening[1].lower()]
    closing = _CLOSING_TRUTH.search(text[-100:])
    if closing is None or closing[1] in ("or ", "/"):
        return None
    return TRUTH[closing[2].lower()] != bool(closing[1])


def _score(answer: str, task: Task, sandbox: Sandbox) -> float:
    answer = without_thinking(answer)
    given = stated_answer(answer) or answer
    accepted = accepted_answers(task)
    if len(accepted) == 1 and isinstance(reference(task), str):
        accepted += [part for part in accepted[0].split("|") if part.strip()]
    return max((_against(given, expected) for expected in accepted), default=0.0)


def _against(given: str, expected: str) -> float:
    truth = TRUTH.get(expected.strip(" .").lower())
    if truth is not None and (said := truth_in(given)) is not None:
        return float(said == truth)
    return token_f1(given, expected)


GRADER = Grader(
    "f1", "the shortest phrase that answers the question", _score, lacks_reference, suits=lambda tasks: True
)
