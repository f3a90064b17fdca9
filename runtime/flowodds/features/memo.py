"""Remember what was computed from texts that recur, as the candidates of one search do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Memo(dict[str, Value], Generic[Value]):
    """Computes a missing value, and keeps it unless its text is long. When full, it starts afresh.

    A hit costs one dict lookup, and threads may share it.
    """

    def __init__(self, compute: Callable[[str], Value], *, entries: int, longest: int) -> None:
        self._compute, self._entries, self._longest = compute, entries, longest

    def __missing__(self, text: str) -> Value:
        value = self._compute(text)
        if len(text) <= self._longest:
            if len(self) >= self._entries:
                self.clear()
            self[text] = value
        return value
