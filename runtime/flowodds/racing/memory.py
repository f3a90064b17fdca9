"""The journal's memory of what earlier sittings of a race paid for."""

from __future__ import annotations

import os
import secrets
import warnings
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

from flowodds.digest import digest
from flowodds.errors import StorageError
from flowodds.racing.budget import Budget
from flowodds.racing.reading import Reading
from flowodds.racing.records import Trial
from flowodds.storage.fingerprint import Unidentifiable
from flowodds.storage.identity import content_key, version_1_key
from flowodds.storage.journal import Entry, Evaluation, Journal


class Names:
    """Journal keys for a list of candidates or tasks. Equal items are told apart by their order.

    An item that a version 1 journal knows, by one of `old_keys`, keeps that key.
    """

    def __init__(self, what: str, old_keys: set[str], model: str | None = None) -> None:
        self._what, self._old_keys, self._model = what, old_keys, model
        self.keys: list[str] = []
        self.indexes: dict[str, int] = {}
        self._copies: Counter[str] = Counter()
        self._old_copies: Counter[str] = Counter()

    def extend(self, items: Iterable[Any]) -> list[str]:
        """Name the items, and return what the caller should be warned of."""
        classes: dict[type, str] = {}
        unknown, by_position = [], False
        for item in items:
            key = ""
            if self._old_keys:
                old = version_1_key(item)
                key = self._numbered(old or f"position-{len(self.keys)}", self._old_copies)
                by_position |= old is None and key in self._old_keys
            if key not in self._old_keys or key in self.indexes:
                try:
                    content = content_key(item, classes)
                except Unidentifiable as error:
                    unknown.append(f"{self._what} {len(self.keys)} cannot be identified ({error})")
                    content = secrets.token_hex(16)
                while (key := self._numbered(content, self._copies)) in self.indexes:
                    pass
            self.indexes[key] = len(self.keys)
            self.keys.append(key)
        messages = []
        if unknown:
            others = f", nor can {len(unknown) - 1} more" if len(unknown) > 1 else ""
            messages.append(
                f"{unknown[0]}{others}, so a resumed race will not reuse those outcomes: give the object "
                "a `journal_key` string that changes whenever its behaviour does, or to_workflow an `id`"
            )
        if by_position:
            messages.append(
                f"this version 1 journal knows some {self._what}s only by position: keep them unchanged and "
                "in their first order, or start a new journal"
            )
        return messages

    def _numbered(self, key: str, copies: Counter[str]) -> str:
        key = digest(key, self._model) if self._model else key
        copies[key] += 1
        return key if copies[key] == 1 else f"{key}-{copies[key]}"


class Memory:
    """One race's view of a journal.

    Journaled evaluations are handed back one at a time, each in place of a new one. So a caller's loop
    that adds candidates and spends in stages retraces its steps, and goes on from where it was killed.
    """

    def __init__(self, journal: Journal | str | os.PathLike[str], run: str, model: str | None) -> None:
        self._source, self._run, self._model = journal, run, model
        self._journal: Journal | None = None
        self._backlog = deque(self._open().entries(run))
        old = self._backlog if self._open().log.version == 1 else ()
        self.candidates = Names("candidate", {entry.candidate for entry in old}, model)
        self.tasks = Names("task", {entry.task for entry in old})
        self._unwritten: list[Evaluation] = []
        self._strangers: list[Entry] = []
        self._prepaid: dict[int, Entry] = {}
        self._charged = 0

    @property
    def has_unpaid_strangers(self) -> bool:
        return len(self._strangers) > self._charged

    def charge_strangers(self, budget: Budget) -> float:
        """Pay for evaluations of candidates or tasks that this sitting has not been given, and give the sum.

        Should those be added after all, their outcomes are then free.
        """
        prices = [price(entry) for entry in self._strangers if id(entry) not in self._prepaid]
        self._prepaid.update({id(entry): entry for entry in self._strangers})
        self._charged = len(self._strangers)
        for paid in prices:
            budget.pay(paid)
        if prices:
            message = (
                f"the journal holds {len(prices)} evaluations of other candidates or tasks, or under another "
                "model; they count toward the budget, so start a new journal for a new question"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return sum(prices)

    def add(self, candidates: Iterable[Any], tasks: Iterable[Any] = ()) -> None:
        messages = self.candidates.extend(candidates) + self.tasks.extend(tasks)
        self._backlog.extendleft(reversed(self._strangers))
        self._strangers, self._charged = [], 0
        for message in messages:
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def borrow(self, candidate: int) -> list[tuple[int, Reading]]:
        """Take up, for free, the candidate's outcomes and outages under other run names.

        Those from before this run began are returned, each with its task's index. Later ones wait their
        turn among this run's own, so that they cannot undo a verdict that it had reached.
        """
        key, tasks = self.candidates.keys[candidate], self.tasks.indexes
        earlier, self._backlog = [], deque()
        for entry in self._open().entries():
            if entry.run == self._run:
                self._backlog.append(entry)
            elif entry.candidate == key and entry.task in tasks:
                if self._backlog:
                    self._backlog.append(entry)
                    self._prepaid[id(entry)] = entry
                else:
                    earlier.append((tasks[entry.task], Reading(entry.score, entry.expense, entry.seconds)))
        return earlier

    def peek(self) -> tuple[int, int, Entry] | None:
        while self._backlog:
            entry = self._backlog[0]
            if entry.candidate in self.candidates.indexes and entry.task in self.tasks.indexes:
                return self.candidates.indexes[entry.candidate], self.tasks.indexes[entry.task], entry
            self._strangers.append(self._backlog.popleft())
        return None

    def pop(self) -> float | None:
        """Use up the next evaluation, and return its price unless that has been charged already."""
        entry = self._backlog.popleft()
        return None if id(entry) in self._prepaid else price(entry)

    def note(self, trial: Trial, reading: Reading, charged: float | None) -> None:
        """Hold an evaluation until `flush` has stored it."""
        keys = self.candidates.keys[trial.candidate_index], self.tasks.keys[trial.task_index]
        entry = Entry(*keys, reading.score, charged, self._run, reading.cost, reading.seconds)
        self._unwritten.append(Evaluation(entry, trial.candidate, trial.task, self._model))

    def flush(self) -> None:
        try:
            if self._unwritten:
                self._open().write_all(self._unwritten)
                self._unwritten = []
        except StorageError as error:
            message = (
                f"{error.strerror}; paid evaluations not in it: {len(self._unwritten)}. They count in this "
                "error's `result`, and a `Race` stores them when it goes on; a new process pays again"
            )
            raise StorageError(error.errno, message, error.filename) from error

    def close(self) -> None:
        if self._journal is not None and self._journal is not self._source:
            self._journal.close()
        self._journal = None

    def _open(self) -> Journal:
        if self._journal is None:
            self._journal = self._source if isinstance(self._source, Journal) else Journal(self._source)
        return self._journal


def price(entry: Entry) -> float:
    return 1.0 if entry.cost is None else entry.cost
