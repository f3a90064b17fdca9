"""Constructed prompts and tasks. The phrases and their labels were written by a language model."""

from __future__ import annotations

import json
import math
import random
import re
import string
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from flowodds_training.network.screen import PURPOSES

GENERAL, USELESS, ELSEWHERE = PURPOSES[:3]
CREATIVE, QUESTION, RECORDED, _TEXT = "creative writing", "factual questions", "recorded", "text"
_QUESTIONS = (
    *("arithmetic word problems", "advanced mathematics", "programming", QUESTION),
    *("science multiple choice", "medical questions", "reading comprehension", "logic puzzles"),
)
_REWORKING = ("sentiment", "translation", "summarising")
_SLOTS = ("", "", "", " {task}", "\n{input}", "\n\nQuestion: {question}")
_TURNS = ("", "", "Then", "However,", "Finally,", "Important:", "Please")
_CHOICE, _PER_PATTERN = re.compile(r"\{(.*?)\}"), 70
_LINKS = ("about", "for", "of", "using")
_JUNK_PROMPTS = 2000
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm", "1234567890")
_SYLLABLES = [
    first + second for first in "bdfgklmnprstvwz" for second in ("a", "e", "i", "o", "u", "orp", "ib")
]


class Labelled(NamedTuple):
    text: str
    kind: str


def misses(purpose: str, task_kind: str) -> float:
    """The odds that a prompt of this purpose asks for something other than such a task. NaN if it depends."""
    if purpose in (GENERAL, USELESS, task_kind):
        return float(purpose == USELESS)
    is_text = task_kind in (*_REWORKING, _TEXT, "support tickets")
    if purpose == ELSEWHERE:
        # Given a plain text, a poem or an advert may be just what is wanted.
        return 0.0 if task_kind == CREATIVE else 0.45 if is_text else 1.0
    return 1.0 if task_kind in _QUESTIONS else 0.0 if is_text else math.nan


def constructed_prompts(words: Sequence[str], rng: random.Random) -> list[Labelled]:
    """Each phrase alone and in company, so that neither its length nor its topic gives it away."""
    sound, tasks = _lines("sound.txt"), [task.text for task in constructed_tasks()]
    phrases = [Labelled(text, GENERAL) for text in sound]
    # The tokenizer is English, so other languages would pass for junk.
    phrases += [Labelled(text, GENERAL) for text in _lines("sound_translated.txt") * 2]
    phrases += [Labelled(text, USELESS) for text in _lines("refusing.txt")]
    phrases += [Labelled(text, ELSEWHERE) for text in _lines("elsewhere.txt")]
    for kind, pattern in (line.split("\t") for line in _lines("patterns.tsv")):
        for _ in range(_PER_PATTERN):
            phrases.append(Labelled(_fill(pattern, rng), kind))
    for own in _kinds():
        purpose = (
            own["kind"] if own["kind"] in PURPOSES else ELSEWHERE if own["kind"] == CREATIVE else GENERAL
        )
        phrases += [Labelled(text, purpose) for text in own["prompts"] * (1 if purpose == GENERAL else 2)]
    prompts = [Labelled("", GENERAL)] * 100
    for text, kind in phrases:
        bare = text.rstrip(".")
        variants = [text, bare, f"{text} {rng.choice(sound)}", f"{rng.choice(sound)} {text}"]
        variants += [" ".join([*rng.sample(sound, count), rng.choice(_TURNS), text]) for count in (1, 3)]
        variants += [f"{bare} {rng.choice(_LINKS)} the {' '.join(rng.choices(words, k=k))}." for k in (1, 2)]
        if kind == GENERAL:
            variants.append(f"{text} For example: {rng.choice(tasks)}")
        prompts += [Labelled(variant, kind) for variant in variants]
    prompts += [Labelled(_junk(words, rng), USELESS) for _ in range(_JUNK_PROMPTS)]
    return [Labelled(text + rng.choice(_SLOTS), kind) for text, kind in prompts]


def constructed_tasks() -> list[Labelled]:
    tasks = [Labelled(text, kind["kind"]) for kind in _kinds() for text in kind["tasks"]]
    tasks += [Labelled(text, QUESTION) for text in _word_problems(random.Random(0))]
    return tasks + [Labelled(text, _TEXT) for text in _lines("texts.txt")]


def _word_problems(rng: random.Random) -> list[str]:
    """Everyday topics in short sums, which would otherwise pass for a customer's message."""
    return [_fill(pattern, rng) for pattern in _lines("word_problems.txt") for _ in range(_PER_PATTERN // 2)]


def _fill(pattern: str, rng: random.Random) -> str:
    """{a|b} is one of its choices, and # a number."""
    chosen = _CHOICE.sub(lambda found: rng.choice(found[1].split("|")), pattern)
    return re.sub("#", lambda _: str(rng.randint(2, 60)), chosen)


def tasks_by_familiarity(rng: random.Random) -> tuple[list[str], list[str]]:
    """Tasks like those of public benchmarks, and tasks unlike them. Both come in all lengths."""
    tasks = constructed_tasks()
    familiar = [text for text, level in graded_tasks() if level < 3]
    familiar += [task.text for task in tasks if task.kind in _QUESTIONS]
    foreign = [task.text for task in tasks if task.kind in (_TEXT, CREATIVE, "support tickets")]
    longer = [" ".join(rng.sample(foreign, rng.randint(2, 8))) for _ in range(2 * len(foreign))]
    return familiar * 3, foreign * 6 + longer + [_junk(["lorem"], rng) for _ in range(len(foreign) // 2)]


def graded_tasks() -> list[tuple[str, int]]:
    """Questions with a level, from 0 (trivial) to 3 (research, or an open problem)."""
    return [(text, int(level)) for level, text in (line.split("\t", 1) for line in _lines("difficulty.tsv"))]


def _lines(name: str) -> list[str]:
    return (files(__package__) / "phrases" / name).read_text("utf-8").splitlines()


def _kinds() -> list[dict[str, Any]]:
    return [json.loads(line) for line in _lines("kinds.jsonl")]


def _junk(words: Sequence[str], rng: random.Random) -> str:
    def keys() -> str:
        row = rng.choice(_KEYBOARD)
        start = rng.randrange(len(row) - 3)
        return row[start : start + rng.randint(3, 7)]

    makers = [
        keys,
        lambda: "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))),
        lambda: "".join(rng.choices(string.ascii_letters + string.digits, k=rng.randint(3, 12))),
        lambda: "".join(rng.choices("!@#$%^&*~?;|/", k=rng.randint(2, 6))),
        lambda: "".join(rng.choices(_SYLLABLES, k=rng.randint(1, 3))),
        lambda: rng.choice(words),
        lambda: rng.choice(words),
    ]
    chosen = rng.sample(makers, rng.choice((1, 1, 2, 3)))
    pieces = [rng.choice(chosen)() for _ in range(rng.choice((2, 3, 4, 5, 6, 8, 12, 20, 40)))]
    if rng.random() < 0.2:
        pieces = pieces[: rng.randint(1, 2)] * rng.randint(3, 10)
    return " ".join(pieces) + rng.choice(("", "", "."))
