"""Removes a model's reasoning from its reply. Deployed winners embed this file, so it imports only `re`."""

from __future__ import annotations

import re

_THINKING_TAG = re.compile(
    r"<(/?)(?:think|thinking|seed:think|scratchpad)>|\[(/?)THINK\]|◁(/?)think▷|<\|(begin|end)_of_thought\|>"
    r"|<\|channel\|>(analysis|final)<\|message\|>",
    re.IGNORECASE,
)
# Answers use these words too, so they mark reasoning only where they open the reply.
_LEADING_BLOCK = re.compile(r"\s*<(thought|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)


def without_thinking(text: str) -> str:
    """What is left outside `<think>` blocks and their kin.

    A closing tag alone ends reasoning that the chat template opened. A block that never closes was cut off,
    and runs to the end. A tag in quotation marks, as in code that handles such replies, is ordinary text.
    """
    kept: list[str] = []
    start: int | None = lead.end() if (lead := _LEADING_BLOCK.match(text)) else 0
    for tag in _THINKING_TAG.finditer(text, start or 0):
        if _is_quoted(text, tag):
            continue
        if _closes_thinking(tag):
            kept, start = kept if start is None else [], tag.end()
        elif start is not None:
            kept, start = [*kept, text[start : tag.start()]], None
    if start == 0:
        return text
    answer = "".join([*kept, "" if start is None else text[start:]])
    # The first line keeps its indentation, since it may be the body of a function.
    return re.sub(r"\A(?:\s*\n| (?! ))", "", answer.removesuffix("<|return|>")).rstrip()


def starts_inside_thinking(text: str) -> bool:
    """Whether the reply's first tag is a closing one."""
    first = next((tag for tag in _THINKING_TAG.finditer(text) if not _is_quoted(text, tag)), None)
    return first is not None and _closes_thinking(first)


def _closes_thinking(tag: re.Match[str]) -> bool:
    return any(mark in ("/", "end", "final") for mark in tag.groups())


def _is_quoted(text: str, tag: re.Match[str]) -> bool:
    before = text[max(0, tag.start() - 2000) : tag.start()].rpartition("\n")[2]
    after = text[tag.end() : tag.end() + 2000].partition("\n")[0]
    marks = ('(?<!\\\\)"', "`", r"(?<!\w)'|'(?!\w)|(?<=\b[rfb])'")
    # Both sides must leave a quotation open, or a stray mark in the reasoning would hide its end.
    return any(all(len(re.findall(mark, side)) % 2 for side in (before, after)) for mark in marks)
