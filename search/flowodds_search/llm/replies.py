"""Reading JSON, code and final answers out of what models really write."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from flowodds_search.llm.thinking import without_thinking

FENCE = re.compile(r"^[ \t]*```([^\n`]*)\n(.*?)(?:^[ \t]*```|```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE)
_ANSWER_LINE = re.compile(r"\banswer\b[* ]{0,4}(?:is\b:?|[:=])[* ]{0,4}\s?(.+)", re.IGNORECASE)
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
    blocks = [body for _, body in FENCE.findall(text)]
    matching = [block for block in blocks if defining and f"def {defining}(" in block]
    return matching[-1] if matching else max(blocks, key=len, default=text)


def last_boxed(text: str) -> str | None:
    start = text.rfind("\\boxed{")
    if start < 0:
        return None
    depth = 0
    for brace in re.finditer(r"\\.|[{}]", text[start + 6 :]):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[start + 7 : start + 6 + brace.start()]
    return None


def stated_answer(text: str) -> str | None:
    """What the text marks as final: its last box, or what follows its last "answer:"."""
    if (boxed := last_boxed(text)) is not None:
        return boxed
    stated = _ANSWER_LINE.findall(text)
    return stated[-1].strip(" *") if stated else None
