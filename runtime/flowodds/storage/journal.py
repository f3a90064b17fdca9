"""The outcomes of races and searches on disk: enough to resume them, and to train on them."""

from __future__ import annotations

import math
import os
import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from flowodds.dataset import Dataset, Outcome, Run
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.storage.identity import identify
from flowodds.storage.log import DurableLog, Record, log_format, read_log
from flowodds.storage.versions import JOURNAL
from flowodds.task import Task
from flowodds.workflow import Workflow


class Entry(NamedTuple):
    """One paid evaluation, by the keys of its candidate and task. An outage has no score.

    `cost` is what the budget was charged, or None for one call. `reported_cost` and `seconds` are what
    the evaluation said of itself.
    """

    candidate: str
    task: str
    score: float | None
    cost: float | None
    run: str
    reported_cost: float | None = None
    seconds: float | None = None

    @property
    def expense(self) -> float | None:
        """The best knowledge of what it cost."""
        return self.cost if self.reported_cost is None else self.reported_cost


class Evaluation(NamedTuple):
    """An entry to write, with what it is about and any `extra` fields for its record."""

    entry: Entry
    candidate: Any
    task: Any
    model: str | None = None
    extra: Mapping[str, Any] | None = None


class Journal:
    """A durable record of evaluations. Several races may share one, each under its own run name.

    Other records may be kept beside the outcomes through `log`, under a "type" of their own.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.log = DurableLog(path, JOURNAL)
        try:
            self._entries = _entries(self.log.records, path)
        except InputError:
            self.log.close()
            raise
        self._described = {
            (record["type"], record.get("key"))
            for record in self.log.records
            if record.get("type") in ("candidate", "task")
        }
        self._lock = threading.Lock()

    def entries(self, run: str | None = None) -> list[Entry]:
        """Every evaluation so far, or those of one run, in the order they were written."""
        return [entry for entry in self._entries if run in (None, entry.run)]

    def write(
        self,
        candidate: Any,
        task: Any,
        score: float | None,
        *,
        cost: float | None = None,
        run: str = "race",
        model: str | None = None,
        extra: Mapping[str, Any] | None = None,
        keys: tuple[str, str] | None = None,
    ) -> None:
        """Store one outcome, or an outage if `score` is None. Each candidate and task is described once."""
        if score is not None and not 0 <= score <= 1:
            raise InputError(f"a score must be between 0 and 1, not {score!r}")
        candidate_key, task_key = keys or (identify(candidate), identify(task))
        if candidate_key is None or task_key is None:
            raise InputError("a candidate or task whose content cannot be read needs keys to be journaled")
        entry = Entry(
            candidate_key,
            task_key,
            None if score is None else float(score),
            None if cost is None else float(cost),
            run,
        )
        self.write_all([Evaluation(entry, candidate, task, model, extra)])

    def write_all(self, evaluations: Sequence[Evaluation], after: Sequence[Mapping[str, Any]] = ()) -> None:
        """Store all of them or none, `after` any other records, with one wait for the disk."""
        with self._lock:
            records, described = [], set()
            for entry, candidate, task, model, extra in evaluations:
                subjects = ("candidate", entry.candidate, candidate, model), ("task", entry.task, task, None)
                for kind, key, item, llm in subjects:
                    if (kind, key) not in self._described and (kind, key) not in described:
                        described.add((kind, key))
                        records.append({"type": kind, "key": key, **_describe(item, llm)})
                fields = {
                    name: value
                    for name, value in entry._asdict().items()
                    if value is not None or name not in Entry._field_defaults
                }
                records.append(
                    {**(extra or {}), "type": "outage" if entry.score is None else "outcome", **fields}
                )
            self.log.append(*after, *records)
            self._described.update(described)
            self._entries += [evaluation.entry for evaluation in evaluations]

    def close(self) -> None:
        self.log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def is_journal(path: str | os.PathLike[str]) -> bool:
    return log_format(path) == JOURNAL.name


def journal_dataset(path: str | os.PathLike[str]) -> Dataset:
    """A journal's outcomes as training data. Outages are left out.

    A candidate that was not a `Workflow` becomes one with a single node.
    """
    records = read_log(path, JOURNAL)
    described = {(record.get("type"), record.get("key")): record for record in records}
    entries = [entry for entry in _entries(records, path) if entry.score is not None]
    dataset = Dataset()
    workflow_ids, task_ids = {}, {}
    for key in dict.fromkeys(entry.candidate for entry in entries):
        found = described.get(("candidate", key), {})
        record = found.get("workflow") or {"nodes": [{"id": "candidate", "prompt": found.get("text", "")}]}
        workflow_ids[key] = name = _unused(record.get("id") or f"w-{key[:12]}", dataset.workflows)
        dataset.workflows[name] = Workflow.from_dict({**record, "id": name})
    for key in dict.fromkeys(entry.task for entry in entries):
        found = described.get(("task", key), {})
        text = found.get("text", "")
        name = found.get("id") or (Task(text).id if text else f"t-{key[:12]}")
        task_ids[key] = name = _unused(name, dataset.tasks)
        dataset.tasks[name] = Task(text, id=name)
    # Most journals have the same run name, and scores compare only within a run.
    # The digest is of the first release's fields, so that a journal imported again keeps its family.
    opening = re.sub(r", reported_cost=[^)]*", "", repr(entries[:64]))
    family = f"{Path(path).stem}-{digest(opening)[:8]}"
    for entry in entries:
        assert entry.score is not None
        name = f"{family}/{entry.run}"
        dataset.runs.setdefault(name, Run(name, family, source="journal"))
        ids = workflow_ids[entry.candidate], task_ids[entry.task]
        dataset.outcomes.append(Outcome(*ids, entry.score, entry.expense, name))
    return dataset


def _describe(item: Any, model: str | None) -> Record:
    """What training needs. A task's data and a caller's own objects may hold secrets, and are not stored."""
    if isinstance(item, Workflow):
        record = item.to_dict()
        return {"workflow": {"model": model, **record} if model else record}
    if isinstance(item, Task):
        return {"id": item.id, "text": item.text}
    return {"text": item} if isinstance(item, str) else {}


def _entries(records: list[Record], path: str | os.PathLike[str]) -> list[Entry]:
    entries = []
    for number, record in enumerate(records, 1):
        if record.get("type") not in ("outcome", "outage"):
            continue
        entry = Entry._make(record.get(name) for name in Entry._fields)
        if not (
            all(isinstance(name, str) for name in (entry.candidate, entry.task, entry.run))
            and (entry.score is None if record["type"] == "outage" else _within(entry.score, 1))
            and all(
                amount is None or _within(amount, math.inf)
                for amount in (entry.cost, entry.reported_cost, entry.seconds)
            )
        ):
            raise InputError(f"{path}: record {number} is not a valid {record['type']}")
        entries.append(entry)
    return entries


def _within(value: object, highest: float) -> bool:
    return isinstance(value, int | float) and 0 <= value <= highest


def _unused(name: str, taken: dict[str, Any]) -> str:
    unique, copy = name, 1
    while unique in taken:
        copy += 1
        unique = f"{name}~{copy}"
    return unique
