"""Earlier results that flowodds itself wrote, which say on what terms they were measured."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from flowodds.experiments.evaluator import Evaluator
from flowodds.experiments.journals import WRITTEN, pair_keys, terms_in
from flowodds.experiments.sitting import Known
from flowodds.outcome import Outcome
from flowodds.readers.columns import Columns
from flowodds.readers.finding import find_sources
from flowodds.storage.journal import is_journal
from flowodds.storage.log import Record, read_log
from flowodds.storage.results import JOURNAL_FILE
from flowodds.storage.versions import JOURNAL
from flowodds.task import Task
from flowodds.workflow import Workflow


def separate(path: Path, columns: Columns) -> list[Path]:
    """The journals that a path holds or stands for, each by itself, and whatever else there is."""
    journal = path.with_name(JOURNAL_FILE) if path.name in WRITTEN else path / JOURNAL_FILE
    if terms_in(journal_records(journal)):
        return [journal]
    found = [source.path for source in find_sources([path], lambda message: None, columns)]
    return found if any(map(is_journal, found)) else [path]


def journal_records(path: Path) -> list[Record]:
    return read_log(path, JOURNAL) if is_journal(path) else []


def has_other_grader(records: Sequence[Record], evaluator: Evaluator, *, by_name: bool) -> bool:
    """A search's journal gives only its grader's name, which says nothing about the user's function."""
    if terms := terms_in(records):
        return terms["terms"] != evaluator.terms
    names = {record["identity"].get("grader") for record in records if record.get("type") == "search"}
    return by_name and bool(names - {evaluator.grader})


def own_outcomes(
    records: Sequence[Record], evaluator: Evaluator, workflows: Sequence[Workflow], tasks: Sequence[Task]
) -> list[Known] | None:
    """What the command's own journal holds of these, with NaN for an outage. None for any other records."""
    if (terms := terms_in(records)) is None:
        return None
    rows, columns = ({key: index for index, key in enumerate(keys)} for keys in pair_keys(workflows, tasks))

    def outcome(record: Record) -> Outcome:
        cost = record.get("reported_cost") if terms["cost_unit"] == evaluator.cost_unit else None
        return Outcome(math.nan if record["score"] is None else record["score"], cost, record.get("seconds"))

    return [
        (rows[record["candidate"]], columns[record["task"]], outcome(record))
        for record in records
        if record.get("type") in ("outcome", "outage")
        if record["candidate"] in rows and record["task"] in columns
    ]
