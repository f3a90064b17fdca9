"""Lets many threads share one wait for the disk."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Item = TypeVar("Item")


@dataclass
class _Batch(Generic[Item]):
    items: list[Item] = field(default_factory=list)
    is_done: bool = False
    error: BaseException | None = None


class GroupCommit(Generic[Item]):
    """Items that arrive during one call of `write` go into the next together, in their order."""

    def __init__(self, write: Callable[[list[Item]], None]) -> None:
        self._write = write
        self._next: _Batch[Item] = _Batch()
        self._writing = threading.Lock()
        self._changed = threading.Condition()

    def commit(self, *items: Item) -> None:
        """Return once the items are written, or raise what kept their batch from it."""
        with self._changed:
            batch = self._next
            batch.items += items
            self._changed.wait_for(lambda: batch.is_done or self._writing.acquire(blocking=False))
            is_leader = not batch.is_done
            if is_leader:
                self._next = _Batch()
        if is_leader:
            try:
                self._write(batch.items)
            except BaseException as error:
                batch.error = error
            with self._changed:
                batch.is_done = True
                self._writing.release()
                self._changed.notify_all()
        if batch.error is not None:
            raise batch.error
