"""Numbers about a task, which follow its embedding."""

from __future__ import annotations

import re
import unicodedata
from math import log1p

from flowodds.features.text import WordCache

TASK_NUMBERS = 3
_READ_CHARACTERS = 8000
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_CONDITIONS = frozenset({"if", "than", "each", "after", "before", "when", "then", "remaining"})


def plain(text: str) -> str:
    """The tokenizer already ignores these differences between editors."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()


def task_numbers(text: str, vocabulary: WordCache) -> tuple[float, float, float]:
    """The task's bulk, how many digits it has, and the share of it that is not ASCII."""
    sample = plain(text)[:_READ_CHARACTERS]
    if not sample:  # the text was not recorded, which does not make the task easy
        return 0.0, 0.0, 0.0
    digits = sum(map(sample.count, "0123456789"))
    foreign = len(sample) - len(sample.encode("ascii", "ignore"))
    return _bulk(sample, vocabulary), log1p(digits) / 4 - 0.5, foreign / len(sample)


def _bulk(text: str, vocabulary: WordCache) -> float:
    """How much there is to keep track of; about 0 for a paragraph.

    The weights are fixed, because weights fitted on some benchmarks ranked the tasks of others worse than
    length alone.
    """
    words = text.lower().split()
    details = (
        len(set(_NUMBER.findall(text))),
        sum([word in _CONDITIONS for word in words]),
        sum(map(text.count, "([{")),
        len(text.rpartition("\n")[2]),  # the question, where a passage comes first
    )
    size = log1p(vocabulary.count_tokens(text)) + log1p(len(set(words)))
    return (size + 0.2 * sum(map(log1p, details))) / 8 - 1.2
