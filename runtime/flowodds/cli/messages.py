"""What commands say beside their results. All of it goes to standard error."""

from __future__ import annotations

import sys

from tqdm import tqdm

from flowodds.errors import InputError
from flowodds.escaping import counted, terminal_text

__all__ = ["ReadingLog", "counted", "error_text", "progress_bar", "say"]

_MAX_LISTED = 20


def error_text(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return terminal_text(f"{error.filename}: {error.strerror}")
    return terminal_text(error) or type(error).__name__


def say(message: object) -> None:
    tqdm.write(terminal_text(message), file=sys.stderr)


def progress_bar(activity: str, unit: str, *, hidden: bool = False) -> tqdm:
    """Appears on a terminal, once the work has taken a second."""
    return tqdm(desc=activity, unit=f" {unit}", delay=1, leave=False, disable=True if hidden else None)


class ReadingLog:
    """Reports each refused candidate as it is met, and sums up what was skipped."""

    def __init__(self) -> None:
        self.refused = 0
        self._skipped = 0
        self._first_skipped = ""

    def on_refused(self, error: InputError) -> None:
        self.refused += 1
        if self.refused <= _MAX_LISTED:
            say(f"Refused: {error}")

    def on_skipped(self, message: str) -> None:
        self._skipped += 1
        self._first_skipped = self._first_skipped or message

    def close(self) -> None:
        if self.refused > _MAX_LISTED:
            say(f"Refused: {self.refused - _MAX_LISTED:,} more, {self.refused:,} in all")
        if self._skipped:
            more = f" (and {self._skipped - 1:,} more)" if self._skipped > 1 else ""
            say(f"Skipped: {self._first_skipped}{more}")
