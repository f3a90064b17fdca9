"""The budget, and the journal's memory of what earlier sittings of a race paid for."""

from __future__ import annotations

import math
import os
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.storage.journal import Entry, Journal, identify


def require_amount(value: Any, what: str) -> float:
    try:
        if not isinstance(value, str | bytes) and float(value) >= 0:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{what} must be a number of 0 or more, not {value!r}")


class Budget:
    """A hard cap. An amount is reserved before each evaluation, and settled after it."""

    def __init__(self, limit: float) -> None:
        self.limit = require_amount(limit, "the budget")
        self.spent = 0.0
        self.evaluations = 0
        self._reserved: list[float] = []

    @property
    def committed(self) -> float:
        return self.spent + math.fsum(self._reserved)

    def reserve(self, amount: float) -> None:
        self._reserved.append(amount)

    def release(self, amount: float) -> None:
        self._reserved.remove(amount)

    def pay(self, amount: float) -> None:
        self.spent += amount
        self.evaluations += 1


class Names:
    """Journal keys for a list of candidates or tasks. Equal items are told apart by their order."""

    def __init__(self, model: str | None = None) -> None:
        self._model = model
        self.keys: list[str] = []
        self.indexes: dict[str, int] = {}
        self._copies: Counter[str] = Counter()

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            key = identify(item) or f"position-{len(self.keys)}"
            key = digest(key, self._model) if self._model else key
            self._copies[key] += 1
            key = key if self._copies[key] == 1 else f"{key}-{self._copies[key]}"
            self.indexes[key] = len(self.keys)
            self.keys.append(key)


class Memory:
    """One race's view of a journal.

    Journaled evaluations are handed back one at a time, each in place of a new one. So a caller's loop
    that adds candidates and spends in stages retraces its steps, and goes on from where it was killed.
    """

    def __init__(self, journal: Journal | str | os.PathLike[str], run: str, model: str | None) -> None:
        self._source, self._run, self._model = journal, run, model
        self._journal: Journal | None = None
        self.candidates, self.tasks = Names(model), Names()
        self._backlog = deque(self._open().entries(run))
        self._strangers: list[Entry] = []
        self._prepaid: dict[int, Entry] = {}
        self._charged = 0

    @property
    def has_unpaid_strangers(self) -> bool:
        return len(self._strangers) > self._charged

    def charge_strangers(self) -> list[float]:
        """The prices of evaluations of candidates or tasks that this sitting has not been given.

        Should those be added after all, their outcomes are then free.
        """
        prices = [price(entry) for entry in self._strangers if id(entry) not in self._prepaid]
        self._prepaid.update({id(entry): entry for entry in self._strangers})
        self._charged = len(self._strangers)
        return prices

    def add(self, candidates: Iterable[Any]) -> None:
        self.candidates.extend(candidates)
        self._backlog.extendleft(reversed(self._strangers))
        self._strangers, self._charged = [], 0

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

    def write(
        self, pair: tuple[int, int], candidate: Any, task: Any, score: float | None, cost: float | None
    ) -> None:
        keys = self.candidates.keys[pair[0]], self.tasks.keys[pair[1]]
        self._open().write(candidate, task, score, cost=cost, run=self._run, model=self._model, keys=keys)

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
