"""Reading JSON, code and final answers out of what models really write."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

FENCE = re.compile(r"^[ \t]*```([^\n`]*)\n(.*?)(?:^[ \t]*```|```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE)
_ANSWER_LINE = re.compile(r"\banswer\b[* ]{0,4}(?:is\b:?|[:=])[* ]{0,4}\s?(.+)", re.IGNORECASE)
_DECODER = json.JSONDecoder(strict=False)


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
