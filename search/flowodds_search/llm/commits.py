"""Lets many threads share one wait for the disk."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Item = TypeVar("Item")


@dataclass
class _Batch(Generic[Item]):
    items: list[Item] = field(default_factory=list)
    written: Future[None] = field(default_factory=Future)


class GroupCommit(Generic[Item]):
    """Items that arrive during one call of `write` go into the next together, in their order."""

    def __init__(self, write: Callable[[list[Item]], None]) -> None:
        self._write = write
        self._next: _Batch[Item] = _Batch()
        self._writing = threading.Lock()
        self._joining = threading.Lock()

    def commit(self, item: Item, *more: Item, queued: Callable[[], None] = lambda: None) -> None:
        """Return once the items are written, or raise what kept their batch from it.

        `queued` is called as soon as nothing can be written ahead of them.
        """
        with self._joining:
            batch = self._next
            is_first = not batch.items
            batch.items += item, *more
        try:
            queued()
        finally:
            if is_first:
                self._lead(batch)
        batch.written.result()

    def _lead(self, batch: _Batch[Item]) -> None:
        """The first to join a batch writes it, so that the others are woken only once."""
        try:
            with self._writing:
                self._close(batch)
                self._write(batch.items)
        except BaseException as error:
            self._close(batch)
            batch.written.set_exception(error)
        else:
            batch.written.set_result(None)

    def _close(self, batch: _Batch[Item]) -> None:
        with self._joining:
            if self._next is batch:
                self._next = _Batch()
