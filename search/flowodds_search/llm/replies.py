"""Reading JSON, code and final answers out of what models really write."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from flowodds_search.llm.thinking import without_thinking

FENCE = re.compile(r"^[ \t]*```([^\n`]*)\n(.*?)(?:^[ \t]*```|```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE)
_ANSWER = r"answer|antwort|r[ée]ponse|respuesta|resposta|risposta|antwoord|ответ|jawaban"
_IS = r"is|would be|should be|must be|ist|lautet|est|es|é|è"
_ANSWER_MARK = re.compile(
    rf"\b(?<!find the )(?:final_)?(?:{_ANSWER})(?: (?:final|correct)[ae]?)?[*_ ]{{0,4}}"
    rf"(?:(?:{_IS})\b(?! (?:not|(?:in)?correct|right|wrong|valid|based|consistent|reasonable|verified"
    r"|different|rounded|expressed)\b)[*_ ]{0,4}:?|[:=\uff1a])"
    r"|(?:答案|答え|정답)(?:[是为為は은][:\uff1a]?|\*{0,2}[:\uff1a])"
    rf"|^[#* ]{{0,8}}(?:final )?(?:{_ANSWER})[* ]{{0,4}}$|^#### (?=[-$]?[\d.,/]+\s*\Z)",
    re.IGNORECASE | re.MULTILINE,
)
_ANSWER_TAG = re.compile(r"<(?:final_?)?answer>|<\|begin_of_box\|>", re.IGNORECASE)
_ANSWER_KEY = re.compile(rf"(?:final[ _]?)?(?:{_ANSWER}|答案)", re.IGNORECASE)
_STATED = re.compile(r"(?:[*_ \t\r]*\n)*[* \t]*(\\\[[^\0]{0,2000}?\\\]|\$\$[^$]{0,2000}\$\$|(?:```\w*\n)?.*)")
_MOST_STATEMENTS = 20
_THOUGHT_PARTS = ("thinking", "reasoning", "reasoning_text")
_DECODER = json.JSONDecoder(strict=False)


def content_of(choice: Mapping[str, Any]) -> str:
    """The text of a completion's choice, without any reasoning that came in a field or part of its own."""
    content = choice["message"].get("content") or choice["message"].get("refusal") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content if part.get("type") not in _THOUGHT_PARTS)
    if not isinstance(content, str):
        raise TypeError("the content is not text")
    return content


def reply_text(choice: Mapping[str, Any]) -> str:
    """The answer in a completion's choice. It is empty if the model only reasoned."""
    return without_thinking(content_of(choice))


def json_object(text: str) -> dict[str, Any] | None:
    """The first JSON object in the text, ignoring fences, chatter and raw line breaks in strings."""
    for _, opening in zip(range(20), re.finditer(r'\{\s*"', text), strict=False):
        with contextlib.suppress(ValueError, RecursionError):
            return dict(_DECODER.raw_decode(text, opening.start())[0])
    return None


def python_code(text: str, defining: str | None = None) -> str:
    """The last fenced block that defines the function, else the longest block, else the text itself."""
    # Asked to end with "Answer:" and a block, models open it on the same line.
    fenced = FENCE.finditer(re.sub(r"(?<=[:*]) ?(?=```\w*\r?\n(?=(?s:.)*```))", "\n", text))
    # In a list, the whole block is indented as far as its fence.
    blocks = [re.sub(rf"(?m)^{block[0].partition('`')[0]}", "", block[2]) for block in fenced]
    matching = [block for block in blocks if defining and f"def {defining}(" in block]
    return matching[-1] if matching else max(blocks, key=len, default=text)


def last_boxed(text: str) -> str | None:
    """The content of the last box that is closed and not empty."""
    boxes = list(re.finditer(r"\\(?:boxed|fbox)(?: ?(?=\{)| ([^\s${}]+))", text))
    for box in reversed(boxes[-_MOST_STATEMENTS:]):
        if content := box[1] or _braced(text[box.end() :]):
            return content
    return None


def stated_answer(text: str) -> str | None:
    """What the text marks as final: its last box, or what follows its last "answer:"."""
    return next(iter(stated_answers(text)), None)


def stated_answers(text: str) -> list[str]:
    """All that the text marks as its answer, the most binding first."""
    marked = _tagged_answer(text) or _json_answer(text)
    text = text if marked is None else marked
    marks = list(_ANSWER_MARK.finditer(text))[-_MOST_STATEMENTS:]
    lines = [line[1] for mark in reversed(marks) if (line := _STATED.match(text, mark.end()))]
    found = [last_boxed(text), *(re.sub(r"^```\w*\n", "", line).strip(" *\r") for line in lines), marked]
    return [answer for answer in found if answer]


def _braced(text: str) -> str:
    depth = 0
    for brace in re.finditer(r"\\.|[{}]", text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[1 : brace.start()].strip()
    return ""


def _tagged_answer(text: str) -> str | None:
    _, *tagged = _ANSWER_TAG.split(text)
    return re.split(r"</|<\|end", tagged[-1])[0].strip() or None if tagged else None


def _json_answer(text: str) -> str | None:
    # In JSON, the \b of \boxed and the \f of \frac are control characters.
    fields = json_object(re.sub(r"(?<!\\)\\(?=boxed|frac|text|times|[^\"\\/bfnrtu])", r"\\\\", text)) or {}
    answers = [value for name, value in fields.items() if _ANSWER_KEY.fullmatch(name) and value is not None]
    if not answers:
        return None
    return ", ".join(map(str, answers[-1])) if isinstance(answers[-1], list) else str(answers[-1])
