"""`{field}` placeholders in prompts. They are filled from a task, and never with what grades it.

`{{field}}` works too. Any other braces stay text: JSON, `\\boxed{answer}`, and `{your answer here}`.
To write a word in braces, double them: `{{name}}` gives `{name}` unless the tasks have such a field.
It is refused where it looks like a slip: beside a `{{field}}`, or nearly a field's name. So are the filters,
attributes and blocks of template languages, which would otherwise reach the LLM unfilled.
"""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from flowodds import Task
from flowodds.errors import InputError
from flowodds.readers.task_files import TEXT_FIELDS
from flowodds_search.graders import is_hidden_field
from flowodds_search.statement import folded, option_letter, options, statement, with_tests

_BRACES = re.compile(
    r"\\[A-Za-z]+(?:\{\w*\})+|\{\{ *(?P<doubled>[^\W\d][\w -]*?) *\}\}|\{(?P<single>[^\W\d][\w -]*)\}"
)
_EXPRESSION = re.compile(
    r"\{% *(?:if|for|set) [^{}]*%\}|\{\{? *(?P<name>[^\W\d]\w*)(?:\.\w| *\||\[|![rs]|:,?\.\d)[^{}\n]*\}\}?"
)
_SIMILAR = 0.8
_GRADING_WORDS = re.compile(
    r"(correct|final|true|right)?(answer|label|solution|target|output)s?(key|index|idx|text)?"
    r"|(expected|reference|gold|groundtruth|ideal|canonical|correct).*|rubric|tests?|testlist|hiddentests"
)
# Readers put a task's text in `Task.text` and drop its column's name, so any of the usual ones stands for it.
_TEXT_NAMES = frozenset(TEXT_FIELDS) - {"context"}


class Filled(NamedTuple):
    """`has_task` says whether a placeholder brought in the task's own text."""

    text: str
    has_task: bool


def fill(prompt: str, task: Task, text_field: str | None = None) -> Filled:
    """Raises `InputError` for a placeholder that the task cannot fill. Values are not searched for more."""
    data = task.data if isinstance(task.data, Mapping) else {}
    # A promptfoo log keeps a test's variables together.
    data = {**data["vars"], **data} if isinstance(data.get("vars"), Mapping) else data
    fields = {"id": task.id} | {folded(name): value for name, value in data.items()}
    text_names = {folded(name) for name in ([text_field] if text_field else []) + list(_TEXT_NAMES)}
    matches, names = list(_BRACES.finditer(prompt)), text_names | fields.keys()
    used = {folded(match["single"] or match["doubled"] or "") for match in matches}
    doubles_fields = any(folded(match["doubled"] or "") in names for match in matches)
    for match in _EXPRESSION.finditer(prompt):
        if not match["name"] or folded(match["name"]) in names:
            raise InputError(f"{match[0]} cannot be filled: a placeholder is a field's plain name, in braces")
    aliases: list[str] = []

    def replace(match: re.Match[str]) -> str:
        name = match["single"] or match["doubled"] or ""
        key = folded(name)
        if key in text_names and key not in fields:
            if aliases and folded(aliases[0]) != key:
                raise InputError(f"{{{aliases[0]}}} and {{{name}}} cannot both be the task's text")
            aliases.append(name)
            return _task_text(task.text, data, used)
        if key in fields and _is_for_grading(key):
            raise InputError(
                f"{match[0]} would show the LLM what task {task.id!r} is graded by; "
                "to show where its reply goes, write <answer> or the like"
            )
        if key in fields:
            return _as_text(key, fields[key])
        # "{the question}" and "{the answer}" describe a reply.
        own = [*fields, folded(text_field or "")]
        meant = [n for n in (own if " " in name else names) if not _is_for_grading(n)]
        is_slip = bool(name and difflib.get_close_matches(key, meant, 1, _SIMILAR))
        if match["doubled"] and not (is_slip or doubles_fields):
            return match[0][1:-1]
        if not name or (match["single"] and " " in name and not is_slip):
            return match[0]
        known = [text_field or "text", *(str(n) for n in data if not _is_for_grading(folded(n)))]
        kept = f"{{ {name} }}" if is_slip or doubles_fields else f"{{{match[0]}}}"
        raise InputError(
            f"task {task.id!r} has no field for the placeholder {match[0]} (it has: {', '.join(known)}); "
            f"to keep it as text, write {kept}"
        )

    return Filled(_BRACES.sub(replace, prompt), bool(aliases))


def _is_for_grading(key: str) -> bool:
    return bool(_GRADING_WORDS.fullmatch(key)) or is_hidden_field(key)


def _task_text(text: str, data: Mapping[str, Any], used: set[str]) -> str:
    """The text with its passage and options, less those that the prompt places itself."""
    # Readers join a question to its context, and an instruction to its input.
    if "context" in used and "context" in data and text.startswith("Context: "):
        text = text.rpartition("\n\nQuestion: ")[2]
    if "input" in used and "input" in data:
        text = text.removesuffix(f"\n\n{data['input']}")
    rest = {name: value for name, value in data.items() if folded(name) not in used}
    return with_tests(statement(text, rest), rest)


def _as_text(name: str, value: Any) -> str:
    if listed := options({name: value}):
        return "\n".join(f"{option_letter(place)}. {text}" for place, text in enumerate(listed.values()))
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return json.dumps(_without_grading(value), ensure_ascii=False, default=str)


def _without_grading(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            key: _without_grading(item) for key, item in value.items() if not _is_for_grading(folded(key))
        }
    return list(map(_without_grading, value)) if isinstance(value, list) else value
