"""How a prompt is written, apart from what it is about."""

from __future__ import annotations

import re
from math import log1p
from typing import NamedTuple

import numpy as np

from flowodds.features.text import WordCache

STYLE_NUMBERS = 25
INTENT_NUMBERS = 6
_READ_CHARACTERS = 4000
_RARE_TOKEN = 10_000  # vocabularies list tokens by frequency
_SLOT = re.compile(r"\{[^{}\n]{0,40}\}")
_NAMED_SLOT = re.compile(r"\{\w+\}")
_SHORT = 300
_SHORTEST = 40  # few recorded prompts are shorter, and the trend must not run on to the empty one
_COUNTED_MARKS = ("\n", "\"'", "?", ":", "<", "*#", ",", ".")
_NOT_LAYOUT = re.compile(r"[^\n{:?]+")
_WORD = re.compile(r"\w+")
_NEGATED = re.compile(r" (?:not|no|never|cannot|without|avoid|\w+n['\u2019]t) ((?:\w+ ?){1,3})")
_SIGNS_OF_NEGATION = ("no", "never", "without", "avoid", "n'", "n\u2019")  # far quicker to rule out
_SENTENCE_ENDS = (". ", "! ", "? ", "\n")
_GLUE_WORDS = "a an the and or of to in on for with by as is are be it this that you your from if then not do"
_GLUE = frozenset(_GLUE_WORDS.split())


class Intent(NamedTuple):
    """What a sum of word vectors loses of a prompt.

    Attributes:
        negated: the words that follow a negation. "Do not explain, answer" is not "do not answer, explain".
        closing: the last sentence, which can undo all the others.
        numbers: signs of junk, which has no fixed words.
    """

    negated: str
    closing: str
    numbers: tuple[float, ...]


def read_intent(prompt: str, vocabulary: WordCache) -> Intent:
    text = _without_slots(prompt[-_READ_CHARACTERS:]).strip()
    lower = text.lower()
    words = lower.split()
    count = len(words) or 1
    numbers = (
        log1p(len(words)) / 2 - 1,
        log1p(vocabulary.count_tokens(text) / count),
        len(set(words)) / count,
        2 * sum(map(_GLUE.__contains__, words)) / count,
        sum(map(str.isalpha, words)) / count,
        float(text.isascii()),
    )
    start = 0
    for end in _SENTENCE_ENDS:
        if (at := text.rfind(end, start)) >= 0:
            start = at + len(end)
    negated = _NEGATED.findall(f" {lower}") if any(map(lower.__contains__, _SIGNS_OF_NEGATION)) else ()
    return Intent(" ".join(negated), text[start:] if start else prompt, numbers)


def brevity(prompt: str) -> float:
    """1 for a short prompt, and less for a long one, where any one word or mark matters less."""
    return _SHORT / max(len(prompt), _SHORT)


def is_template(prompt: str) -> bool:
    return _NAMED_SLOT.search(prompt) is not None


def style(prompt: str, vocabulary: WordCache) -> tuple[float, ...]:
    """Length, then layout and signs of misspelling. Length is the larger, as it carries over best."""
    length, scale = log1p(max(len(prompt), _SHORTEST)), brevity(prompt) ** 0.5
    lengths = [length / 2 - 2.5, *[max(length - knee, 0) for knee in (4.5, 5.5)]]
    prompt = prompt[-_READ_CHARACTERS:]
    tokens, words, ending = vocabulary.token_ids(prompt), prompt.split(), prompt.strip()[-1:]
    count, slots = len(words) or 1, len(_SLOT.findall(prompt))
    # A word that the tokenizer must split is rare or misspelt. Each token takes four bytes.
    sizes = [*map(len, map(vocabulary.__getitem__, filter(str.isalpha, words)))]
    split = len(sizes) - sizes.count(4) - sizes.count(0)
    details = (
        log1p(split),
        5 * split / count,
        3 * np.count_nonzero(tokens > _RARE_TOKEN) / (len(tokens) or 1),
        2 * len(set(words)) / count - 1.5,
        log1p(slots),
        log1p(len(prompt) - prompt.rfind("}")) / 3 if slots else 0.0,
        *[log1p(sum(map(prompt.count, marks))) / 2 for marks in _COUNTED_MARKS],
        *[ending == mark for mark in ":?.}"],
        ending.isalnum(),
        prompt.endswith("\n"),
        prompt.startswith("\n"),
        prompt.lstrip()[:1].islower(),
    )
    return (*[3 * value for value in lengths], *[scale * float(value) for value in details])


def layout_facts(prompt: str) -> dict[str, float]:
    """How a template opens and closes, and where it puts the task."""
    opening, closing = (_SLOT.sub("{}", part) for part in (prompt[:200], prompt[-200:]))
    first, last = opening.lower().split()[:2], closing.lower().split()[-1:]
    names = (
        f"opens {first[:1]}",
        f"opens with {first}",
        f"closes {last}",
        f"ends {_WORD.sub('w', closing)[-3:]!r}",
        f"layout first {_NOT_LAYOUT.sub('', opening)[:3]!r}",
        f"layout last {_NOT_LAYOUT.sub('', closing)[-4:]!r}",
    )
    return dict.fromkeys(names, 0.3 * brevity(prompt))


def _without_slots(prompt: str) -> str:
    return _SLOT.sub(" ", prompt) if "{" in prompt else prompt
