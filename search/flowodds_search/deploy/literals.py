"""Data as Python source that is easy to read, and that stays data whatever its text holds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

_WIDTH = 88
_INDENT = "    "


def literal(value: Any, indent: str = "") -> str:
    """Source for JSON's kinds of value, and for tuples."""
    if isinstance(value, str):
        return _text(value, indent)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if not isinstance(value, Mapping | list | tuple):
        return repr(value)
    inner = indent + _INDENT
    if isinstance(value, Mapping):
        ends, items = "{}", [f"{_line(key)}: {literal(item, inner)}" for key, item in value.items()]
    else:
        ends, items = "[]" if isinstance(value, list) else "()", [literal(item, inner) for item in value]
    flat = ", ".join(items) + ("," if ends == "()" and len(items) == 1 else "")
    if "\n" not in flat and len(indent + flat) <= _WIDTH:
        return f"{ends[0]}{flat}{ends[1]}"
    return "".join([ends[0], *(f"\n{inner}{item}," for item in items), f"\n{indent}{ends[1]}"])


def _text(text: str, indent: str) -> str:
    if "\n" not in text.rstrip("\n"):
        return _line(text)
    if text.replace("\n", "").isprintable():
        for quotes in ("'''", '"""'):
            if quotes not in text and not text.endswith((quotes[0], "\\")):
                return f"r{quotes}{text}{quotes}"
    lines = (f"\n{indent}{_INDENT}{_line(line)}" for line in text.splitlines(keepends=True))
    return f"({''.join(lines)}\n{indent})"


def _line(text: str) -> str:
    return repr(text) if '"' in text or "'" in text else f'"{repr(text)[1:-1]}"'
