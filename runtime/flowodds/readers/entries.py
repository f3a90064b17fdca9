"""Turn the records of a file into workflows, whichever tool wrote them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flowodds.errors import InputError
from flowodds.readers import adas, flora
from flowodds.readers.decoding import file_type
from flowodds.readers.fields import FieldNames
from flowodds.readers.records import OnRefused, iter_records, located
from flowodds.workflow import Workflow

_FIELDS = FieldNames("id", "code", "prompts", "model", "nodes", "edges", *adas.FIELDS, *flora.FIELDS)
_NODE_FIELDS = FieldNames("id", "prompt", "role", "operator", "model", "tools")


class Entry(NamedTuple):
    """One record. `workflow` is None for an archive entry without code; FLORA rows repeat theirs."""

    format: Literal["native", "adas", "flora"]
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
    if flora.is_row(record):
        return Entry("flora", *rows.read(record), record, file, place)
    if adas.is_entry(record):
        return Entry("adas", adas.read_entry(record, number), True, record, file, place)
    if isinstance(record.get("nodes"), list):
        record["nodes"] = [_NODE_FIELDS.respell(n) if isinstance(n, dict) else n for n in record["nodes"]]
    return Entry("native", Workflow.from_dict(record), True, record, file, place)
