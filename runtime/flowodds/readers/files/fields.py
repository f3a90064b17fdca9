"""Field names and numbers, however they are spelled."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from flowodds.errors import InputError

_SEPARATORS = re.compile(r"[\s_\-\ufeff]+")
_GROUPING = re.compile(r"^\s+|\s+(?=\d{3}(?!\d)|[%$€£]|$)|(?<=\d)'(?=\d{3})")
_TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "pass", "passed", "correct", "wahr", "vrai", "verdadero"), 1.0),
    **dict.fromkeys(
        ("false", "no", "n", "fail", "failed", "incorrect", "wrong", "falsch", "faux", "falso"), 0.0
    ),
    **dict.fromkeys("✓✔✅", 1.0),
    **dict.fromkeys("✗✘✖❌", 0.0),
}
_MISSING = frozenset({"", "-", "n/a", "na", "nan", "none", "null", "#n/a"})
_COMMA_COULD_GROUP_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


@lru_cache(maxsize=1024)
def _fold(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()


class FieldNames:
    """The fields a reader knows. "Task ID", "taskId" and "TASK_ID" all spell `task_id`."""

    def __init__(self, *names: str) -> None:
        self._names = frozenset(names)
        self._by_fold = {_fold(name): name for name in reversed(names)}

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def spell(self, name: str) -> str:
        return name if name in self._names else self._by_fold.get(_fold(name), name)

    def respell(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Rename known fields and keep the rest. An exact name wins over another spelling of it."""
        if self._names.issuperset(record):
            return dict(record)
        result: dict[str, Any] = {}
        spellings: dict[str, str] = {}
        for key, value in record.items():
            name = key if self.spell(key) in record else self.spell(key)
            if name in result:
                raise InputError(f"both {spellings[name]!r} and {key!r} could be {name!r}; rename one")
            result[name], spellings[name] = value, key
        return result


def parse_score(value: Any) -> float | None:
    """A number in [0, 1], a percentage or a truth value. None where nothing was recorded."""
    try:
        score: float | None = float(value)
    except (TypeError, ValueError):
        text = _plain(value)
        # No score reaches a thousand, so a comma is always the decimal mark.
        score = _TRUTH[text] if text in _TRUTH else _parse_number(text.replace(",", "."), "score", value)
    if score is None or math.isnan(score):
        return None
    if not 0 <= score <= 1:
        raise InputError(f"the score {value!r} is not between 0 and 1; write a percentage with its % sign")
    return score


def parse_cost(value: Any, *, decimal_comma: bool = False, what: str = "cost") -> float | None:
    try:
        cost: float | None = float(value)
    except (TypeError, ValueError):
        text = _plain(value).strip("$€£")
        if not decimal_comma and _COMMA_COULD_GROUP_THOUSANDS.fullmatch(text):
            raise InputError(
                f"the {what} {value!r} is ambiguous; "
                f"write {text.replace(',', '')} or {text.replace(',', '.')}"
            ) from None
        if "," in text and "." in text:
            text = text.replace("," if text.rfind(",") < text.rfind(".") else ".", "")
        cost = _parse_number(text.replace(",", "."), what, value)
    if cost is None or math.isnan(cost):
        return None
    if not 0 <= cost < math.inf:
        raise InputError(f"the {what} {value!r} is negative or infinite")
    return cost


def _plain(value: Any) -> str:
    """Without full-width digits, the spaces and apostrophes that group thousands, or an emoji's selector."""
    return _GROUPING.sub("", unicodedata.normalize("NFKC", str(value))).casefold().rstrip("\ufe0f")


def _parse_number(text: str, what: str, value: Any) -> float | None:
    if text in _MISSING:
        return None
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise InputError(f"the {what} {str(value)[:40]!r} is not a number") from None
