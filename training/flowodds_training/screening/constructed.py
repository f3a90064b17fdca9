"""Constructed prompts and tasks. The phrases and their labels were written by a language model."""

from __future__ import annotations

import json
import random
import string
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

GENERAL, USELESS, ELSEWHERE = "general", "useless", "elsewhere"
CREATIVE = "creative writing"
_QUESTIONS = (
    *("arithmetic word problems", "advanced mathematics", "programming", "factual questions"),
    *("science multiple choice", "medical questions", "reading comprehension", "logic puzzles"),
)
_TEXTS = ("sentiment", "translation", "summarising", "support tickets")
_CALCULATING = ("arithmetic word problems", "advanced mathematics", "programming", "sql")
_SLOTS = ("", "", "", " {task}", "\n{input}", "\n\nQuestion: {question}")
_VARIANTS = 6
_JUNK_PROMPTS = 1500
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm", "1234567890")
_SYLLABLES = [first + second for first in "bdfgklmnprstvwz" for second in ("a", "e", "i", "o", "u", "orp", "ib")]


class Labelled(NamedTuple):
    text: str
    kind: str


def misses(prompt_kind: str, task_kind: str) -> bool | None:
    """Whether a prompt of one kind asks for something other than a task of another. None if it depends."""
    if prompt_kind == USELESS:
        return True
    if prompt_kind in (GENERAL, task_kind):
        return False
    if prompt_kind in (ELSEWHERE, CREATIVE):
        return task_kind != CREATIVE
    if prompt_kind in (*_TEXTS, "sql") and task_kind in _QUESTIONS:
        return True
    if prompt_kind in _CALCULATING and task_kind in (*_TEXTS, CREATIVE):
        return True
    return None


def constructed_prompts(words: Sequence[str], rng: random.Random) -> list[Labelled]:
    """Each phrase alone and beside sound sentences, so that neither length nor company gives it away."""
    sound = _lines("sound.txt")
    phrases = [Labelled(text, GENERAL) for text in sound * 2]
    phrases += [Labelled(text, USELESS) for text in _lines("refusing.txt")]
    phrases += [Labelled(text, ELSEWHERE) for text in _lines("elsewhere.txt")]
    phrases += [Labelled(text, kind["kind"]) for kind in _kinds() for text in kind["prompts"]]
    prompts = [Labelled("", GENERAL)] * 20
    for text, kind in phrases:
        for variant in range(_VARIANTS):
            before = rng.sample(sound, (0, 0, 0, 1, 1, 3)[variant])
            after = rng.sample(sound, 1) if variant == 2 else []
            prompts.append(Labelled(" ".join([*before, _roughen(text, rng), *after]), kind))
    prompts += [Labelled(_junk(words, rng), USELESS) for _ in range(_JUNK_PROMPTS)]
    return [Labelled(text + rng.choice(_SLOTS), kind) for text, kind in prompts]


def constructed_tasks() -> list[Labelled]:
    return [Labelled(text, kind["kind"]) for kind in _kinds() for text in kind["tasks"]]


def graded_tasks() -> list[tuple[str, int]]:
    """Questions with a level, from 0 (trivial) to 3 (research, or an open problem)."""
    return [(text, int(level)) for level, text in (line.split("\t", 1) for line in _lines("difficulty.tsv"))]


def _lines(name: str) -> list[str]:
    return (files(__package__) / "phrases" / name).read_text("utf-8").splitlines()


def _kinds() -> list[dict]:
    return [json.loads(line) for line in _lines("kinds.jsonl")]


def _roughen(text: str, rng: random.Random) -> str:
    return text.rstrip(".") if rng.random() < 0.2 else text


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
    if rng.random() < 0.1:
        pieces = pieces[: rng.randint(1, 2)] * rng.randint(3, 10)
    return " ".join(pieces) + rng.choice(("", "", "."))
