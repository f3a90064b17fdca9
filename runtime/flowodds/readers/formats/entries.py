"""Files with a workflow in each record: native, ADAS, EvoAgentX or FLORA-Bench, even mixed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flowodds.dataset import Run
from flowodds.errors import InputError
from flowodds.readers.collector import Collector
from flowodds.readers.files.fields import FieldNames
from flowodds.readers.files.paths import STDIN, file_stem, file_type, find_file
from flowodds.readers.files.records import RECORD_TYPES, OnRefused, iter_records, located
from flowodds.readers.formats import adas, evoagentx, flora
from flowodds.readers.source import Format, Probe, Reading, Source
from flowodds.workflow import Workflow

_FIELDS = FieldNames(
    "id", "code", "prompts", "model", "nodes", "edges", *adas.FIELDS, *flora.FIELDS, *evoagentx.FIELDS
)
_NODE_FIELDS = FieldNames("id", "prompt", "role", "operator", "model", "tools")
_TELLING_FIELDS = FieldNames("code", "nodes", "generation", "fitness")


class Entry(NamedTuple):
    """One record. `workflow` is None for an archive entry without code; FLORA rows repeat theirs."""

    format: Literal["native", "adas", "evoagentx", "flora"]
    workflow: Workflow | None
    is_new: bool
    record: dict[str, Any]
    file: Path
    place: str


def iter_entries(files: Iterable[Path], on_refused: OnRefused) -> Iterator[Entry]:
    rows = flora.RowReader()
    for file in files:
        if file_type(file) in (".csv", ".tsv"):
            raise InputError(
                f"{file}: workflows are read from JSON, JSON Lines, Parquet or Python, not tables"
            )
        for number, (place, value) in enumerate(iter_records(file, on_refused), 1):
            try:
                entry = _entry(value, number, rows, file, place)
            except InputError as error:
                on_refused(located(place, error))
                continue
            if entry.workflow and entry.is_new:
                entry.workflow.origin = place
            yield entry


def _entry(value: Any, number: int, rows: flora.RowReader, file: Path, place: str) -> Entry:
    if not isinstance(value, dict):
        raise InputError(f"a workflow must be an object, not {type(value).__name__}")
    record = _FIELDS.respell(value)
    if evoagentx.is_graph(record):
        name = "stdin" if file == STDIN else file_stem(file)
        workflow = evoagentx.read_graph(record, name if number == 1 else f"{name}-{number}")
        return Entry("evoagentx", workflow, True, record, file, place)
    if flora.is_row(record):
        return Entry("flora", *rows.read(record), record, file, place)
    if adas.is_entry(record):
        return Entry("adas", adas.read_entry(record, number), True, record, file, place)
    if isinstance(record.get("nodes"), list):
        record["nodes"] = [_NODE_FIELDS.respell(n) if isinstance(n, dict) else n for n in record["nodes"]]
    return Entry("native", Workflow.from_dict(record), True, record, file, place)


def _claims_file(probe: Probe) -> bool:
    """A damaged file counts, so that reading it reports the damage."""
    if probe.is_named or probe.first is None or evoagentx.is_graph(_FIELDS.respell(probe.first)):
        return True
    return any(_TELLING_FIELDS.spell(key) in _TELLING_FIELDS for key in probe.first)


def _flora_files(folder: Path) -> list[Path]:
    for stems in (flora.SPLITS, ("dataset",)):
        files = (find_file(folder, stem, *RECORD_TYPES) for stem in stems)
        if found := [file for file in files if file and _claims_file(Probe(file, is_named=False))]:
            return found
    return []


def entry_workflows(source: Source, reading: Reading) -> Iterator[Workflow]:
    for entry in iter_entries(source.parts, reading.on_refused):
        if entry.workflow is None:
            reading.on_skipped(f"{entry.place}: has no code")
        elif entry.is_new:
            if entry.format == "evoagentx":
                if reading.prefix and "id" not in entry.record:
                    entry.workflow.id = source.name + entry.workflow.id.removeprefix(file_stem(entry.file))
            elif entry.format != "native":
                entry.workflow.id = reading.prefix + entry.workflow.id
            yield entry.workflow


def _collect(source: Source, run: Run, collector: Collector) -> None:
    ids: dict[int, str] = {}
    for entry in iter_entries(source.parts, collector.dropped.errors.append):
        if entry.workflow is None:
            collector.dropped.add("archive entry", "no code", entry.place)
            continue
        if run.id not in collector.dataset.runs:
            collector.dataset.runs[run.id] = replace(run, source=entry.format)
        if entry.is_new:
            ids[id(entry.workflow)] = collector.add_workflow(run, entry.workflow)
        workflow_id = ids[id(entry.workflow)]
        try:
            if entry.format == "flora":
                flora.collect_row(entry.record, entry.file, entry.place, workflow_id, run, collector)
            elif entry.format == "adas" or {"generation", "fitness"} <= entry.record.keys():
                if (score := adas.fitness(entry.workflow)) is None:
                    collector.dropped.add("score", "the entry was never evaluated", entry.place)
                else:
                    collector.add_benchmark_score(run, workflow_id, score)
        except InputError as error:
            collector.dropped.errors.append(located(entry.place, error))


FORMAT = Format(
    "records", entry_workflows, claims_file=_claims_file, parts_of_folder=_flora_files, collect=_collect
)
