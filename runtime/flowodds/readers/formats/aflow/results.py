"""The per-task result files of an AFlow round, and which of their rows are labels."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flowodds.digest import digest
from flowodds.errors import InputError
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

_SERVICE_ERRORS = (
    r"(?:APIConnection|APITimeout|APIStatus|API|RateLimit|Authentication|PermissionDenied|InternalServer"
    r"|ServiceUnavailable|Connect|Connection\w*|ClientConnector|ServerDisconnected|RemoteProtocol|SSL|Proxy)Error"
    r"|(?:Connect|Read)Timeout"
)
# Anchored, so that an answer which merely mentions a quota is kept. Status 400, 413 and 422 (a prompt
# that is too long, say) and a bare "Timeout" (the workflow's own time limit) are the workflow's doing.
_OUTAGE = re.compile(
    r"\s*(?:(?:an )?(?:error|exception)(?: occurred)?: *)?(?:"
    r"error code: (?:40[1-489]|429|5\d\d)\b"
    rf"|(?:RetryError\[<Future .* raised )?(?:\w+\.)*(?:{_SERVICE_ERRORS})\b"
    r"|connection (?:error|refused|reset|aborted)\b|request timed out|cannot connect to host"
    r"|server disconnected|rate limit (?:reached|exceeded)|you exceeded your current quota"
    r"|insufficient[ _](?:quota|balance)|\[Errno (?:-[23]|10[14]|11[013])\])",
    re.IGNORECASE,
)


@dataclass
class Evaluation:
    """One pass of a workflow over the tasks.

    Attributes:
        scores: (task text, score) of each row that is a label.
        cost: dollars for the whole pass, if any were recorded.
        dropped: how many rows are no label, by reason.
        fingerprint: equal for copies of a file, however each was saved.
    """

    scores: list[tuple[str, float]] = field(default_factory=list)
    cost: float | None = None
    dropped: Counter[str] = field(default_factory=Counter)
    fingerprint: str = ""


def result_files(round_folder: Path) -> list[Path]:
    return [
        file
        for file in list_folder(round_folder)
        if file_type(file) in (".csv", ".tsv")
        or (file_type(file) == ".json" and _NAMED_BY_SCORE.match(file.name))
    ]


def read_evaluation(path: Path) -> Evaluation:
    evaluation = Evaluation()
    content: list[str] = []
    for place, row, decimal_comma in _rows(path):
        try:
            score = parse_score(row.get("score"))
            cost = parse_cost(row.get("cost") or 0, decimal_comma=decimal_comma)
        except InputError as error:
            raise located(place, error) from None
        text = _task_text(row)
        prediction = "" if row.get("prediction", "-") is None else str(row.get("prediction", "-")).strip()
        content += (text, prediction, f"{score or 0:.6f} {cost or 0:.6f}")
        # The column is a running total that concurrent tasks share.
        if cost:
            evaluation.cost = max(evaluation.cost or 0, cost)
        if score is None or not text:
            evaluation.dropped["no task text or no score"] += 1
        elif score == 0 and not cost and _OUTAGE.match(prediction):
            evaluation.dropped["a quota or connection error stored as score 0"] += 1
        elif score == 0 and not cost and not prediction:
            evaluation.dropped["an empty prediction that cost nothing"] += 1
        else:
            evaluation.scores.append((text, score))
    evaluation.fingerprint = digest("\0".join(content))
    return evaluation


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
