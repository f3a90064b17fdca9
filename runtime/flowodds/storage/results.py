"""The folder that `flowodds race` and `flowodds compare` leave behind.

result.json        what `--format json` prints
evaluations.jsonl  one `Evaluated` a line, in the order of arrival
journal.jsonl      what was paid for, from which the same command resumes
replies.jsonl      with `--llm`, every request and reply
report.html, summary.md
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from flowodds.errors import InputError
from flowodds.escaping import json_line
from flowodds.storage.atomic import replacing_files
from flowodds.storage.documents import read_versioned
from flowodds.storage.log import read_log
from flowodds.storage.versions import EVALUATIONS, RESULT

RESULT_FILE, EVALUATIONS_FILE = "result.json", "evaluations.jsonl"
JOURNAL_FILE, REPLIES_FILE = "journal.jsonl", "replies.jsonl"
REPORT_FILE, SUMMARY_FILE = "report.html", "summary.md"
# With fewer runs than this, a race's estimate says more about the other candidates than about its own.
FEW_RUNS = 10


class Evaluated(NamedTuple):
    """One candidate's run on one task.

    Attributes:
        candidate: an index into the result's "candidates".
        task: the task's id.
        score: None for an outage.
        error: the candidate's own failure, or the cause of the outage.
        known: whether it came from earlier results, and so cost nothing here.
    """

    candidate: int
    task: str
    text: str
    score: float | None
    cost: float | None = None
    seconds: float | None = None
    answer: str | None = None
    error: str | None = None
    known: bool = False


def is_result_folder(folder: str | os.PathLike[str]) -> bool:
    return (Path(folder) / EVALUATIONS_FILE).is_file() and (Path(folder) / RESULT_FILE).is_file()


def write_result(
    folder: str | os.PathLike[str], result: Mapping[str, Any], evaluations: Iterable[Evaluated]
) -> None:
    """Pages about an earlier result are removed, so that none outlives its figures."""
    lines = map(json_line, [EVALUATIONS.header(), *(evaluated._asdict() for evaluated in evaluations)])
    with replacing_files(folder, stale=(REPORT_FILE, SUMMARY_FILE)) as staging:
        (staging / EVALUATIONS_FILE).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        (staging / RESULT_FILE).write_text(result_json(result), "utf-8")


def result_json(result: Mapping[str, Any]) -> str:
    return json.dumps({**RESULT.header(), **result}, indent=2, allow_nan=False, default=str) + "\n"


def read_result(folder: str | os.PathLike[str]) -> dict[str, Any]:
    return read_versioned(Path(folder) / RESULT_FILE, RESULT, "the result of a race or a comparison")


def read_evaluations(folder: str | os.PathLike[str]) -> list[Evaluated]:
    path = Path(folder) / EVALUATIONS_FILE
    records = read_log(path, EVALUATIONS)
    try:
        return [
            Evaluated(**{name: record[name] for name in Evaluated._fields if name in record})
            for record in records
        ]
    except TypeError as error:
        raise InputError(f"{path}: a record is damaged ({error})") from None
