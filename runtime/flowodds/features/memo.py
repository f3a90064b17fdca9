"""Remember what was computed from texts that recur, as the candidates of one search do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")
_ENTRY_CHARACTERS = 100  # what an entry takes besides its text


class Memo(dict[str, Value], Generic[Value]):
    """Computes a missing value, and keeps it unless its text is long. When full, it starts afresh.

    `room` is in characters, so that many short texts fit where few long ones would.
    A hit costs one dict lookup, and threads may share it.
    """

    __slots__ = ("_compute", "_longest", "_room", "_used")

    def __init__(self, compute: Callable[[str], Value], *, room: int, longest: int) -> None:
        self._compute, self._room, self._longest = compute, room, longest
        self._used = 0

    def __missing__(self, text: str) -> Value:
        value = self._compute(text)
        if len(text) <= self._longest:
            if self._used >= self._room:
                self._used = 0
                self.clear()
            self._used += len(text) + _ENTRY_CHARACTERS
            self[text] = value
        return value
