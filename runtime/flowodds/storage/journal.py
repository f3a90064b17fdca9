"""The outcomes of races and searches on disk: enough to resume them, and to train on them."""

from __future__ import annotations

import json
import math
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from flowodds.dataset import Dataset, Outcome, Run
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.storage.log import DurableLog, Record, log_format, read_log
from flowodds.storage.versions import JOURNAL
from flowodds.task import Task
from flowodds.workflow import Workflow


class Entry(NamedTuple):
    """One paid evaluation, by the keys of its candidate and task. An outage has no score."""

    candidate: str
    task: str
    score: float | None
    cost: float | None
    run: str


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
            raise InputError("only workflows, tasks and JSON values can be journaled without keys")
        entry = Entry(
            candidate_key,
            task_key,
            None if score is None else float(score),
            None if cost is None else float(cost),
            run,
        )
        with self._lock:
            records = []
            if ("candidate", candidate_key) not in self._described:
                records.append({"type": "candidate", "key": candidate_key, **_describe(candidate, model)})
            if ("task", task_key) not in self._described:
                records.append({"type": "task", "key": task_key, **_describe(task, None)})
            kind = "outage" if score is None else "outcome"
            self.log.append(*records, {**(extra or {}), "type": kind, **entry._asdict()})
            self._described.update([("candidate", candidate_key), ("task", task_key)])
            self._entries.append(entry)

    def close(self) -> None:
        self.log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def identify(item: Any) -> str | None:
    """A key that names the same candidate or task in another process, or None if it has no such name."""
    if isinstance(item, Workflow):
        return item.key
    if isinstance(item, Task):
        # Corrected reference answers must not be met with the old scores.
        data = None if item.data is None else _as_json(item.data)
        return digest(item.id, item.text, data or "")
    if (text := _as_json(item)) is not None:
        return digest(text)
    name = getattr(item, "id", None)
    if isinstance(name, str | int):
        return digest(type(item).__name__, str(name))
    # A default repr holds an address, and a set's order changes from process to process.
    shown = repr(item)
    return None if " at 0x" in shown or "{" in shown else digest(shown)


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
    family = f"{Path(path).stem}-{digest(repr(entries[:64]))[:8]}"
    for candidate, task, score, cost, run in entries:
        assert score is not None
        name = f"{family}/{run}"
        dataset.runs.setdefault(name, Run(name, family, source="journal"))
        dataset.outcomes.append(Outcome(workflow_ids[candidate], task_ids[task], score, cost, name))
    return dataset


def _as_json(value: Any) -> str | None:
    try:
        return json.dumps(value, sort_keys=True)
    except (TypeError, ValueError):
        return None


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
            and (entry.cost is None or _within(entry.cost, math.inf))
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
