"""The per-task result files of an AFlow round, and which of their rows are labels."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.outages import is_outage
from flowodds.readers.files.decoding import read_text
from flowodds.readers.files.fields import FieldNames, parse_cost, parse_score
from flowodds.readers.files.paths import file_type, list_folder
from flowodds.readers.files.records import iter_records, located
from flowodds.readers.files.tables import find_table
from flowodds.readers.task_files import with_context
from flowodds.task import Task

_TEXT_COLUMNS = ("question", "inputs", "input_text")
_COLUMNS = FieldNames(*_TEXT_COLUMNS, "context", "prediction", "expected_output", "score", "cost")
_NAMED_BY_SCORE = re.compile(r"[01]\.\d+")

_TIME = re.compile(r"(\d{8}_\d{6})")

# AFlow stores an exception's text in place of the prediction. An answer may mention a quota too.
_STARTS_AS_ERROR = re.compile(
    r"(?:\w+ ){0,4}(?:error|exception|failed|failure)(?: \w+){0,4} ?:"
    r"|(?:\w+\.)*\w+(?:Error|Exception|Timeout)\b|\[Errno -?\d+\]|\{\W+error\W+:|[45]\d\d:? (?-i:[A-Z])"
    r"|connection (?:error|refused|reset|aborted)\b|request timed out|cannot connect to host"
    r"|server disconnected|all connection attempts failed|rate limit (?:reached|exceeded)"
    r"|you exceeded your|your credit balance is|insufficient[ _](?:quota|balance)",
    re.IGNORECASE,
)
_PYTHON_ERROR = re.compile(
    r"name '\w+' is not defined|(?:module )?'[\w.]+' (?:object )?(?:has no attribute|is not \w+able|can't be)"
    r"|[\w.]+\(\) (?:got|missing|takes) |\w+ index out of range|\w+ indices must be|Replacement index"
    r"|(?:too many|not enough) values to unpack|No module named|cannot (?:import|unpack|access)"
    r"|unsupported operand|can only concatenate|object \w+ can't be used|division by zero|invalid syntax"
    r"|Traceback \(|'\w+'$|Timeout$"
)
_MOST_ERROR_CHARACTERS = 400


class _Row(NamedTuple):
    text: str
    score: float | None
    cost: float | None
    prediction: str


@dataclass
class Evaluation:
    """One pass of a workflow over the tasks.

    Attributes:
        scores: (task text, score) of each row that is a label.
        cost: dollars for the whole pass, if any were recorded.
        dropped: how many rows are no label, by reason.
        fingerprint: equal for copies of a file, however each was saved.
        silent: the texts of the rows left out for an empty prediction that cost nothing.
        has_crashed: every score is 0, and every prediction an error's text or empty.
    """

    scores: list[tuple[str, float]] = field(default_factory=list)
    cost: float | None = None
    dropped: Counter[str] = field(default_factory=Counter)
    fingerprint: str = ""
    silent: list[str] = field(default_factory=list)
    has_crashed: bool = False


def result_files(round_folder: Path) -> list[Path]:
    return [
        file
        for file in list_folder(round_folder)
        if file_type(file) in (".csv", ".tsv")
        or (file_type(file) == ".json" and _NAMED_BY_SCORE.match(file.name))
    ]


def written_at(file: Path) -> str:
    """The time in the file's name, which sorts as text; empty if there is none."""
    return time[1] if (time := _TIME.search(file.name)) else ""


def read_evaluation(path: Path) -> Evaluation:
    rows = [_parsed(*row) for row in _rows(path)]
    content = (part for r in rows for part in (r.text, r.prediction, f"{r.score or 0:.6f} {r.cost or 0:.6f}"))
    evaluation = Evaluation(
        # The column is a running total that concurrent tasks share.
        cost=max((row.cost for row in rows if row.cost), default=None),
        fingerprint=digest("\0".join(content)),
        has_crashed=bool(rows) and all(not row.score and _is_failure(row.prediction) for row in rows),
    )
    for row in rows:
        if row.score is None or not row.text:
            evaluation.dropped["no task text or no score"] += 1
        elif row.score == 0 and _is_outage(row, others_paid=bool(evaluation.cost)):
            evaluation.dropped["a quota or connection error stored as score 0"] += 1
        elif row.score == 0 and not row.cost and not row.prediction:
            evaluation.silent.append(row.text)
        else:
            evaluation.scores.append((row.text, row.score))
    return evaluation


def _parsed(place: str, row: Mapping[str, Any], decimal_comma: bool) -> _Row:
    try:
        score = parse_score(row.get("score"))
        cost = parse_cost(row.get("cost") or 0, decimal_comma=decimal_comma)
    except InputError as error:
        raise located(place, error) from None
    prediction = row.get("prediction", "-")
    return _Row(_task_text(row), score, cost, "" if prediction is None else str(prediction).strip())


def _is_failure(prediction: str) -> bool:
    return not prediction or bool(_STARTS_AS_ERROR.match(prediction) or _PYTHON_ERROR.match(prediction))


def _is_outage(row: _Row, *, others_paid: bool) -> bool:
    """Among rows that cost something, one that cost nothing ended in an exception, however that is worded."""
    if others_paid and not row.cost and len(row.prediction) <= _MOST_ERROR_CHARACTERS:
        return is_outage(row.prediction)
    return bool(_STARTS_AS_ERROR.match(row.prediction)) and is_outage(row.prediction[:_MOST_ERROR_CHARACTERS])


def evaluated_tasks(rounds: Iterable[Path]) -> list[Task]:
    files = (file for folder in rounds for file in result_files(folder) if file.stat().st_size)
    texts = dict.fromkeys(_task_text(row) for file in files for _, row, _ in _rows(file))
    return [Task(text, data={}) for text in texts if text]


def _task_text(row: Mapping[str, Any]) -> str:
    text = next((str(row[name]).strip() for name in _TEXT_COLUMNS if row.get(name)), "")
    return text and with_context(text, row.get("context"))


def _is_header(columns: Sequence[str]) -> bool:
    return "score" in columns and any(name in columns for name in _TEXT_COLUMNS)


def _rows(path: Path) -> Iterator[tuple[str, Mapping[str, Any], bool]]:
    if file_type(path) == ".json":
        yield from ((place, _json_row(place, row), False) for place, row in iter_records(path))
        return
    table = find_table(read_text(path), str(path), _COLUMNS, _is_header)
    if table is None:
        raise InputError(f"{path}: found no header with a score column and a question or inputs column")
    for line, row in table.records():
        yield f"{path}, line {line}", row, table.delimiter == ";"


def _json_row(place: str, row: Any) -> Mapping[str, Any]:
    if not isinstance(row, dict):
        raise InputError(f"{place}: a result must be an object, not {type(row).__name__}")
    return _COLUMNS.respell(row)
