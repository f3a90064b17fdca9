"""Tasks from one JSON, JSON Lines, Parquet, CSV, TSV or plain text file."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any

from flowodds.errors import InputError
from flowodds.readers.files.decoding import read_text
from flowodds.readers.files.fields import FieldNames
from flowodds.readers.files.paths import display_name, file_type
from flowodds.readers.files.records import RECORD_TYPES, Record, iter_records, json_records, located
from flowodds.readers.files.tables import FENCE, SUMMARY, find_table, split_rows
from flowodds.task import Task

TASK_TYPES = (*RECORD_TYPES, ".csv", ".tsv", ".txt")

# In order of preference.
TEXT_FIELDS = (
    *("text", "question", "problem", "prompt", "task", "instruction"),
    *("input", "inputs", "input_text", "query", "context"),
)
_ID_FIELDS = ("id", "task_id", "_id", "folder_name")
_GRADING_FIELDS = (
    *("answer", "solution", "ref_text", "target", "output", "label", "reference", "expected_output"),
    *("test", "test_list", "entry_point", "benchmark"),
)
_FIGURE = re.compile(r"[-+\d.,%\s]*")
_STARTS_AS_JSON = re.compile(r'\s*(\{\s*"|\[\s*[{"\]])')


def read_task_file(path: Path, field: str | None = None, *, allow_empty: bool = False) -> list[Task]:
    """`allow_empty` is for datasets, whose tasks may be known by id alone."""
    fields = _known_fields(field)
    tasks = []
    for place, record in _task_records(path, fields, [field] if field else TEXT_FIELDS):
        try:
            tasks.append(_task(record, fields, field, allow_empty))
        except InputError as error:
            raise located(place, error) from None
    return tasks


def task_from_record(record: Any, field: str | None = None) -> Task:
    """The task that one row of a task file stands for."""
    return _task(record, _known_fields(field), field, allow_empty=False)


def _known_fields(field: str | None) -> FieldNames:
    return FieldNames(*([field] if field else []), *TEXT_FIELDS, *_ID_FIELDS, *_GRADING_FIELDS)


def with_context(question: str, context: Any) -> str:
    """HotpotQA keeps its passages beside the question, as text or as [title, sentences] pairs."""
    if isinstance(context, list):
        pairs = (item for item in context if isinstance(item, list) and len(item) == 2)
        context = "\n".join(" ".join(map(str, text)) for _, text in pairs if isinstance(text, list)) or (
            "\n".join(item for item in context if isinstance(item, str))
        )
    if not isinstance(context, str) or not context.strip() or context.strip() in question:
        return question
    return f"Context: {context.strip()}\n\nQuestion: {question}"


def _task_records(path: Path, fields: FieldNames, text_fields: Iterable[str]) -> Iterator[Record]:
    type_, name = file_type(path), display_name(path)
    if type_ in RECORD_TYPES:
        yield from iter_records(path)
        return
    text = read_text(path).rstrip("\x1a")
    if not text.strip():
        raise InputError(f"{name}: the file is empty")
    if _STARTS_AS_JSON.match(text):
        yield from json_records(io.StringIO(text), name)
        return
    wanted, is_table = set(text_fields), type_ in (".csv", ".tsv")

    def is_header(columns: Sequence[str]) -> bool:
        return not wanted.isdisjoint(columns) and (is_table or all(len(name.split()) < 3 for name in columns))

    table = find_table(text, name, fields, is_header)
    # Excel names its tab-separated export *.txt. A lone word such as "question" is a header only on top.
    if table and (is_table or len(table.columns) > 1 or fields.spell(text.split(None, 1)[0]) in wanted):
        rows = list(table.records())
        if len(rows) > 2 and _is_total(rows[-1][1].values()):
            rows.pop()
        yield from ((f"{name}, line {line}", record) for line, record in rows)
    elif is_table or all("\t" in line.strip() for line in text.split("\n") if line.strip()):
        yield from _rows_without_header(text, name, wanted)
    else:
        lines = enumerate(map(str.strip, text.split("\n")), 1)
        yield from ((f"{name}, line {at}", line) for at, line in lines if line and not FENCE.fullmatch(line))


def _is_total(cells: Iterable[str]) -> bool:
    """A word such as "Total", and figures. In a list of words, "mean" is a task like any other."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return len(filled) > 1 and bool(SUMMARY.fullmatch(filled[0])) and all(map(_FIGURE.fullmatch, filled[1:]))


def _rows_without_header(text: str, name: str, wanted: set[str]) -> Iterator[Record]:
    """MGSM's layout: the task, then perhaps its answer. Anything else needs a header to be understood."""
    last_line = text.rstrip("\n ").rpartition("\n")[2]
    delimiter = "\t" if "\t" in text else ";" if re.search(r";\S*$", last_line) else ","
    rows = [(line, _without_empty_tail(cells)) for line, cells in split_rows(text, name, delimiter)]
    if len(wanted) > 1 and rows and len(rows[-1][1]) == 2:
        rows = list(dropwhile(lambda row: len(row[1]) == 1, rows))  # A title above the pairs.
    first = rows[0][1] if rows else [""]
    is_task = len(first[0].split()) > 3 or len(first[0]) > 30 or first[0].endswith("?") or first[-1].isdigit()
    if len(wanted) == 1 or not is_task:
        raise InputError(f"{name}: {_no_text_field(first, wanted, 'column')}")
    for line, cells in rows:
        # Under commas, a second cell of several words is more likely the rest of a sentence.
        if len(cells) > min(len(first), 2) or (delimiter == "," and len(cells) == 2 and " " in cells[1]):
            raise InputError(
                f"{name}, line {line}: with no header, the task text cannot be told from other cells; "
                "add a header such as 'question', or save one task a line as *.txt"
            )
        if cells[0].casefold() != "total":
            yield f"{name}, line {line}", dict(zip(("text", "answer"), cells, strict=False))


def _without_empty_tail(cells: list[str]) -> list[str]:
    return list(dropwhile(lambda cell: not cell, map(str.strip, reversed(cells))))[::-1]


def _no_text_field(present: Iterable[str], wanted: Iterable[str], noun: str) -> str:
    found = ", ".join(repr(name[:30]) for name in list(present)[:12]) or "none"
    names = list(wanted)
    if len(names) == 1:
        return f"there is no {noun} {names[0]!r} (found: {found})"
    return f"no {noun} has a usual name for the task text (found: {found}); name it with --task-field"


def _task(record: Any, fields: FieldNames, field: str | None, allow_empty: bool) -> Task:
    if isinstance(record, str):
        if field:
            raise InputError(f"there is no field {field!r}: the tasks are plain text")
        record = {"text": record}
    if not isinstance(record, Mapping):
        raise InputError(f"a task must be an object or a string, not {type(record).__name__}")
    data = fields.respell(record)
    # AI2's own files of ARC, OpenBookQA and CommonsenseQA keep the options inside the question.
    if isinstance(question := data.get("question"), Mapping) and "stem" in question:
        data |= {"question" if name == "stem" else name: value for name, value in question.items()}
    if allow_empty and "id" in data and not any(data.get(name) for name in TEXT_FIELDS):
        text = data.pop("text", None) or ""
    else:
        text = _take_text(data, field).replace("\r\n", "\n")
    return Task(text, id=_take_id(data), data=data)


def _take_text(data: dict[str, Any], field: str | None) -> str:
    wanted = [field] if field else TEXT_FIELDS
    present = [name for name in wanted if name in data]
    if not present:
        raise InputError(_no_text_field(data, wanted, "field"))
    chosen = next((name for name in present if isinstance(data[name], str) and data[name].strip()), None)
    if chosen is None:
        value = data[present[0]]
        cause = "is empty" if isinstance(value, str | None) else f"must be text, not {type(value).__name__}"
        raise InputError(f"the field {present[0]!r} {cause}")
    text: str = data.pop(chosen)
    if not field and chosen == "question":
        return with_context(text, data.get("context"))
    if not field and chosen == "instruction" and isinstance(data.get("input"), str) and data["input"].strip():
        return f"{text}\n\n{data['input']}"
    return text


def _take_id(data: dict[str, Any]) -> str | None:
    for name in _ID_FIELDS:
        value = data.pop(name, None) if name == "id" else data.get(name)
        if isinstance(value, str | int | float) and str(value).strip():
            return str(value).strip()
    return None
