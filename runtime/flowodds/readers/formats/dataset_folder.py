"""The native dataset folder: workflows.jsonl, tasks.jsonl, outcomes.csv, runs.jsonl and dataset.json."""

from __future__ import annotations

import csv
import dataclasses
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from flowodds.dataset import Dataset, Outcome, Run
from flowodds.errors import InputError
from flowodds.escaping import from_spreadsheet_text, json_line, spreadsheet_text
from flowodds.readers.collector import Dropped
from flowodds.readers.files.decoding import read_text
from flowodds.readers.files.fields import FieldNames, parse_cost, parse_score
from flowodds.readers.files.paths import StrPath, find_file
from flowodds.readers.files.records import RECORD_TYPES, iter_records, located, refuse
from flowodds.readers.files.tables import find_table
from flowodds.readers.formats.entries import entry_workflows, iter_entries
from flowodds.readers.source import Format, Reading, Source
from flowodds.readers.task_files import TASK_TYPES, read_task_file
from flowodds.storage.atomic import replacing_files
from flowodds.storage.versions import DATASET
from flowodds.task import Task
from flowodds.workflow import Workflow

_REQUIRED_COLUMNS = ("workflow_id", "task_id", "score")
_COLUMNS = (*_REQUIRED_COLUMNS, "cost", "run", "benchmark")
_RUN_TYPES: dict[str, Any] = {
    "family": str,
    "source": str,
    "benchmark": str,
    "model": str,
    "fold": int,
    "primary": bool,
}
_RUN_FIELDS = FieldNames("id", *_RUN_TYPES)


def require_known_version(folder: Path) -> None:
    file = find_file(folder, "dataset", ".json")
    for place, record in iter_records(file) if file else ():
        version = record.get("version", 1) if isinstance(record, dict) else None
        if not DATASET.reads(version):
            raise InputError(
                f"{place}: this release reads dataset version {DATASET.version}, not {version!r}"
            )


def read_dataset(folder: Path, workflows_file: Path, on_blank: Callable[[str], None]) -> Dataset:
    """A row whose score is blank was never measured. It is left out, and `on_blank` is told its place."""
    require_known_version(folder)
    dataset = Dataset()
    for entry in iter_entries([workflows_file], refuse):
        if (workflow := entry.workflow) and dataset.workflows.setdefault(workflow.id, workflow) != workflow:
            raise InputError(f"{entry.place}: another workflow already has the id {workflow.id!r}")
    if tasks_file := find_file(folder, "tasks", *TASK_TYPES):
        for task in read_task_file(tasks_file, allow_empty=True):
            if dataset.tasks.setdefault(task.id, task).text != task.text:
                raise InputError(f"{tasks_file}: two tasks have the id {task.id!r}")
    if runs_file := find_file(folder, "runs", *RECORD_TYPES):
        dataset.runs = {run.id: run for run in (_run(*record) for record in iter_records(runs_file))}
    if outcomes_file := find_file(folder, "outcomes", ".csv", ".tsv"):
        dataset.outcomes = list(
            _read_outcomes(outcomes_file, dataset, on_blank, tasks_listed=tasks_file is not None)
        )
    return dataset


def _run(place: str, record: Any) -> Run:
    if not isinstance(record, dict) or "id" not in (fields := _RUN_FIELDS.respell(record)):
        raise InputError(f'{place}: a run must be an object with an "id"')
    id = str(fields.pop("id"))
    known = take_run_fields(fields, place)
    return Run(id=id, **{"family": id, **known}, extra=fields)


def take_run_fields(record: dict[str, Any], place: str) -> dict[str, Any]:
    """Remove and return the fields of a `Run` that the record sets."""
    known = {name: value for name in _RUN_TYPES if (value := record.pop(name, None)) is not None}
    for name, value in known.items():
        if not isinstance(value, _RUN_TYPES[name]):
            raise InputError(f'{place}: "{name}" must be of type {_RUN_TYPES[name].__name__}, not {value!r}')
    return known


def _is_header(columns: Sequence[str]) -> bool:
    return {"workflow_id", "score"} <= set(columns) and ("task_id" in columns or "benchmark" in columns)


class _Ids(dict[str, str]):
    """Maps a cell to the id that it spells. Outcomes then share one string per id."""

    def __init__(self, known: Container[str]) -> None:
        self._known = known

    def __missing__(self, cell: str) -> str:
        spellings = (cell, from_spreadsheet_text(cell), from_spreadsheet_text(cell.strip()))
        self[cell] = id = next((id for id in spellings if id in self._known), spellings[-1])
        return id


def _read_outcomes(
    path: Path, dataset: Dataset, on_blank: Callable[[str], None], *, tasks_listed: bool
) -> Iterator[Outcome]:
    table = find_table(read_text(path), str(path), FieldNames(*_COLUMNS), _is_header)
    if table is None:
        raise InputError(f"{path}: found no header with the columns {', '.join(_REQUIRED_COLUMNS)}")
    columns, decimal_comma = table.columns, table.delimiter == ";"
    # An absent column points at the empty cell that is added to each row.
    workflow_at, task_at, score_at, cost_at, run_at, benchmark_at = (
        columns.index(name) if name in columns else -1 for name in _COLUMNS
    )
    others = [(name, at) for at, name in enumerate(columns) if name and name not in _COLUMNS]
    workflow_ids, task_ids, names = _Ids(dataset.workflows), _Ids(dataset.tasks), _Ids(dataset.runs)
    for line, cells in table.rows:
        cells.append("")
        try:
            score = parse_score(cells[score_at])
            if score is None:
                on_blank(f"{path}, line {line}")
                continue
            extra = {name: sys.intern(from_spreadsheet_text(cells[at])) for name, at in others if cells[at]}
            outcome = Outcome(
                workflow_ids[cells[workflow_at]],
                task_ids[cells[task_at]] or None,
                score,
                parse_cost(cells[cost_at], decimal_comma=decimal_comma) if cells[cost_at] else None,
                names[cells[run_at]] or None,
                names[cells[benchmark_at]] or None,
                extra or None,
            )
            _link(outcome, dataset, tasks_listed)
        except InputError as error:
            raise located(f"{path}, line {line}", error) from None
        yield outcome


def _link(outcome: Outcome, dataset: Dataset, tasks_listed: bool) -> None:
    if outcome.workflow_id not in dataset.workflows:
        raise InputError(f"there is no workflow {outcome.workflow_id!r}")
    if outcome.task_id is None:
        if outcome.benchmark is None:
            raise InputError("a score needs a task_id, or a benchmark if it covers all of one")
    elif outcome.task_id not in dataset.tasks:
        if tasks_listed:
            raise InputError(f"there is no task {outcome.task_id!r}")
        dataset.tasks[outcome.task_id] = Task("", id=outcome.task_id, data={})
    if outcome.run is not None and outcome.run not in dataset.runs:
        dataset.runs[outcome.run] = Run(outcome.run, family=outcome.run)


def save_dataset(dataset: Dataset, folder: StrPath) -> None:
    """Write a native dataset folder. Its files are replaced only once all the new ones are complete."""
    optional = {
        "tasks.jsonl": [_task_record(task) for task in dataset.tasks.values()],
        "runs.jsonl": [_run_record(run) for run in dataset.runs.values()],
    }
    with replacing_files(folder, stale=optional) as staging:
        _write_lines(staging / "dataset.json", [DATASET.header()])
        _write_lines(staging / "workflows.jsonl", (w.to_dict() for w in dataset.workflows.values()))
        _write_outcomes(staging / "outcomes.csv", dataset.outcomes)
        for file_name, records in optional.items():
            if records:
                _write_lines(staging / file_name, records)


def _write_lines(path: Path, records: Iterable[Any]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(json_line(record) + "\n" for record in records)


def _task_record(task: Task) -> dict[str, Any]:
    data = task.data if isinstance(task.data, Mapping) else {} if task.data is None else {"data": task.data}
    own = {"id": task.id, "text": task.text}
    return {**own, **data, **own}


def _run_record(run: Run) -> dict[str, Any]:
    record = dataclasses.asdict(dataclasses.replace(run, extra={}))
    del record["extra"]
    return {**record, **run.extra}


def _write_outcomes(path: Path, outcomes: Sequence[Outcome]) -> None:
    others = list(dict.fromkeys(name for outcome in outcomes for name in outcome.extra or ()))
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        # Reading skips the spaces before an unquoted cell.
        quoting_writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerow([*_COLUMNS, *map(spreadsheet_text, others)])
        for workflow_id, task_id, score, cost, run, benchmark, extra in outcomes:
            texts = (workflow_id, task_id, run, benchmark, *((extra or {}).get(name) for name in others))
            cells = ["" if text is None else spreadsheet_text(str(text)) for text in texts]
            row = [*cells[:2], _number(score), _number(cost), *cells[2:]]
            (quoting_writer if any(cell[:1] == " " for cell in cells) else writer).writerow(row)


def _number(value: float | None) -> str:
    return "" if value is None else repr(float(value)).removesuffix(".0")


def _workflows_file(folder: Path) -> list[Path]:
    file = find_file(folder, "workflows", *RECORD_TYPES)
    return [file] if file else []


def _workflows(source: Source, reading: Reading) -> Iterator[Workflow]:
    require_known_version(source.path)
    return entry_workflows(source, reading)


def _read_whole(source: Source, dropped: Dropped) -> Dataset:
    return read_dataset(source.path, source.parts[0], lambda place: dropped.add("row", "no score", place))


FORMAT = Format("dataset", _workflows, parts_of_folder=_workflows_file, read_whole=_read_whole)
