"""A ranking as a table, JSON Lines, CSV or Parquet."""

from __future__ import annotations

import csv
import os
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from flowodds.batch.ranking import Ranking, Row, calls_text, notes_text
from flowodds.errors import InputError, MissingExtraError
from flowodds.escaping import counted, json_line, spreadsheet_text, terminal_text
from flowodds.storage.atomic import replacing_file

FORMATS = ("table", "jsonl", "csv", "parquet")
_CSV_COLUMNS = (
    *("rank", "id", "score", "basis", "uncertainty", "min_llm_calls", "max_llm_calls"),
    *("unfamiliar", "findings", "source"),
)
_ROWS_MEASURED_FOR_WIDTH = 1000
_MAX_PADDED_ID = 60
_PARQUET_GROUP_ROWS = 10_000


def save_ranking(
    ranking: Ranking, path: str | os.PathLike[str], *, format: str | None = None, top: int | None = None
) -> None:
    """Write a file, which is replaced only on success. Without a `format`, its suffix decides."""
    format = format or format_of(Path(path))
    if format not in FORMATS:
        raise InputError(f"{path}: the format must be one of {', '.join(FORMATS)}, by suffix or by name")
    with replacing_file(Path(path)) as partial:
        if format == "parquet":
            write_parquet(ranking.rows(top), partial)
        else:
            with partial.open("w", encoding="utf-8", newline="\n") as file:
                write_text(ranking, file, format, top)


def format_of(path: Path) -> str | None:
    suffix = path.suffix.lower().removeprefix(".")
    return "table" if suffix in ("", "txt") else suffix if suffix in FORMATS else None


def write_text(ranking: Ranking, file: TextIO, format: str, top: int | None) -> None:
    """A table is for people, so it ends with the caveats."""
    {"table": write_table, "jsonl": write_jsonl, "csv": write_csv}[format](ranking.rows(top), file)
    if format == "table":
        file.write("\n" + "".join(line + "\n" for line in caveats(ranking)))


def caveats(ranking: Ranking) -> Iterator[str]:
    tasks = counted(ranking.tasks, "task")
    yield f"These scores are predictions for {counted(len(ranking), 'workflow')} on {tasks}; nothing was run."
    yield "Trust the order within one framework more than the level, which depends on your grader."
    if ranking.unfamiliar_tasks:
        yield f"Unlike the training data: {ranking.unfamiliar_tasks:,} of {tasks}."


def write_table(rows: Iterator[Row], file: TextIO) -> None:
    first = list(islice(rows, _ROWS_MEASURED_FOR_WIDTH))
    width = min(max([len("Workflow"), *(_width(terminal_text(row["id"])) for row in first)]), _MAX_PADDED_ID)
    file.write(f"Rank  Predicted    +/-  LLM calls  {'Workflow':{width}}  Notes\n")
    for row in chain(first, rows):
        id = terminal_text(row["id"])
        line = (
            f"{row['rank']:>4}  {row['score']:>9.3f}  {row['uncertainty']:>5.3f}  {calls_text(row):>9}  "
            f"{id}{' ' * (width - _width(id))}  {notes_text(row)}"
        )
        file.write(line.rstrip() + "\n")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def write_jsonl(rows: Iterator[Row], file: TextIO) -> None:
    for row in rows:
        file.write(json_line(row) + "\n")


def write_csv(rows: Iterator[Row], file: TextIO) -> None:
    writer = csv.DictWriter(file, _CSV_COLUMNS, lineterminator="\n")
    writer.writeheader()
    for row in rows:
        findings = "; ".join(f"{finding['severity']}: {finding['code']}" for finding in row["findings"])
        texts = {name: spreadsheet_text(terminal_text(row[name] or "")) for name in ("id", "source")}
        writer.writerow({**row, **texts, "findings": findings, "unfamiliar": str(row["unfamiliar"]).lower()})


def require_parquet() -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise MissingExtraError("Writing Parquet", "parquet") from None
    return pyarrow


def write_parquet(rows: Iterator[Row], path: Path) -> None:
    arrow = require_parquet()
    text, whole, real = arrow.string(), arrow.int64(), arrow.float64()
    finding = arrow.struct({"severity": text, "code": text, "message": text, "line": whole, "part": text})
    types = (whole, text, real, text, real, whole, whole, arrow.bool_(), arrow.list_(finding), text)
    schema = arrow.schema(zip(_CSV_COLUMNS, types, strict=True))
    with arrow.parquet.ParquetWriter(path, schema) as writer:
        while group := list(islice(rows, _PARQUET_GROUP_ROWS)):
            try:
                table = arrow.Table.from_pylist(group, schema)
            except UnicodeEncodeError:
                table = arrow.Table.from_pylist(_without_surrogates(group), schema)
            writer.write_table(table)


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    return value.encode("utf-8", "backslashreplace").decode() if isinstance(value, str) else value
