"""Finding a task's reference, and the answers that it accepts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from flowodds import Task
from flowodds_search.llm.replies import last_boxed
from flowodds_search.statement import folded, listed_in, matching

# In order of preference. Case, spaces, hyphens and underscores do not count.
REFERENCE_FIELDS = (
    *("answer", "ref_text", "answers", "final_answer", "correct_answer", "correct_answers", "gold_answer"),
    *("golden_answers", "accepted_answers", "reference_answer", "expected_answer", "answer_key"),
    *("answer_index", "answer_idx", "correct_option", "correct_choice", "correct_index", "expected_output"),
    *("ground_truth", "target", "label", "output", "solution", "targets", "reference", "references"),
    *("expected", "gold", "gold_label", "ideal", "correct", "cop", "final_decision"),
    *("antwort", "lösung", "réponse", "respuesta", "resposta", "risposta", "antwoord", "ответ"),
    *("答案", "答え", "正解", "정답"),
    # A bare "category" as often describes a task as answers it.
    *(
        f"{which}_{what}"
        for which in ("expected", "true", "correct", "gold", "target", "ground_truth")
        for what in ("label", "category", "class", "intent", "sentiment")
        if (which, what) != ("gold", "label")
    ),
)
_RANKS = {folded(name): rank for rank, name in enumerate(REFERENCE_FIELDS)}
REFERENCE_NAME = re.compile("|".join(_RANKS))
ALIASES_NAME = re.compile(r"(?:answer|normalized)?aliases|alternativeanswers|acceptedanswers")
_ANSWER_PART = re.compile(rf"(?:normalized)?value|text|answers?|spans|number|{ALIASES_NAME.pattern}")


def reference_field(task: Task) -> str | None:
    return min(matching(REFERENCE_NAME, task.data), key=lambda name: _RANKS[folded(name)], default=None)


def reference(task: Task) -> Any:
    """As the task's file gives it. None if there is none."""
    if not isinstance(task.data, Mapping):
        return task.data
    name = reference_field(task)
    return None if name is None else task.data[name]


def accepted_answers(task: Task) -> list[str]:
    """The reference's alternatives: from a list, a value with aliases, or the text of either in a cell."""
    aliases = list(matching(ALIASES_NAME, task.data).values())
    return list(dict.fromkeys(_alternatives([reference(task), *aliases])))


def final_answers(task: Task) -> list[str]:
    """The accepted answers, without the working before a box or GSM8K's ####."""
    return [last_boxed(text) or text.rpartition("####")[2].strip() for text in accepted_answers(task)]


def lacks_reference(task: Task) -> str | None:
    if accepted_answers(task):
        return None
    names = [name for name in task.data if name] if isinstance(task.data, Mapping) else []
    if empty := [name for name in names if folded(name) in _RANKS]:
        return f"its reference, {empty[0]!r}, is empty"
    fields = ", ".join(map(repr, names))
    rename = f"if one of {fields:.200} holds the right answer, call it answer; " if fields else ""
    return (
        f"it has none of the fields answer, answers, target, label, output or solution: {rename}"
        "tasks without a reference need a --rubric or a grader of your own"
    )


def _alternatives(value: Any) -> list[str]:
    parsed = listed_in(value)
    if isinstance(parsed, Mapping) and (parts := matching(_ANSWER_PART, parsed)):
        return _alternatives(list(parts.values()))
    # In text, [0, 1] is one answer.
    is_literal = isinstance(value, str) and not re.match(r"""\s*\[\s*(?:["'{]|[^,]*\]\s*$)""", value)
    if isinstance(parsed, list | tuple) and not is_literal:
        return [answer for item in parsed for answer in _alternatives(item)]
    text = "" if value is None else str(value).strip()
    return [text] if text else []
