"""An output folder's journal. It holds outcomes on one set of terms: one function, or one grader."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from flowodds.errors import InputError
from flowodds.experiments.evaluator import Evaluator
from flowodds.outcome import Outcome
from flowodds.racing.memory import Names
from flowodds.storage import results
from flowodds.storage.journal import Journal, is_journal
from flowodds.storage.log import Record, read_log
from flowodds.storage.versions import JOURNAL
from flowodds.task import Task
from flowodds.workflow import Workflow

_WRITTEN = (
    *(results.RESULT_FILE, results.EVALUATIONS_FILE, results.REPLIES_FILE),
    *(results.REPORT_FILE, results.SUMMARY_FILE),
)


def require_output_folder(folder: Path, candidates: Sequence[str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: --out must name a folder, not a file")
    for path in candidates:
        if folder.resolve().is_relative_to(Path(path).resolve()):
            raise InputError(f"{folder}: --out is inside {path}, where it would be read as candidates")
    if not (folder / results.JOURNAL_FILE).exists():
        for name in _WRITTEN:
            if (folder / name).exists():
                raise InputError(f"{folder}: --out would overwrite its {name}; name another folder")


def open_journal(folder: Path, evaluator: Evaluator, say: Callable[[str], None]) -> Journal:
    """A journal on other terms is put aside, and comes back if they do."""
    path = folder / results.JOURNAL_FILE
    journal = Journal(path)
    terms = _terms(journal.log.records)
    if terms is None and journal.log.records:
        journal.close()
        raise InputError(f"{path}: is the journal of something else, such as a search; name another --out")
    if terms and terms["terms"] != evaluator.terms:
        journal.close()
        aside = path.replace(_aside(path, terms["terms"]))
        say(f"The function, grader or its settings changed, so earlier scores are not reused: see {aside}")
        if _aside(path, evaluator.terms).exists():
            _aside(path, evaluator.terms).replace(path)
        journal = Journal(path)
        terms = _terms(journal.log.records)
    if terms is None:
        journal.log.append({"type": "terms", "terms": evaluator.terms, "cost_unit": evaluator.cost_unit})
    else:
        evaluator.cost_unit = terms["cost_unit"]
    return journal


def pair_keys(workflows: Sequence[Workflow], tasks: Sequence[Task]) -> tuple[list[str], list[str]]:
    """The names that a race gives them in its journal."""
    candidate_names, task_names = Names("candidate", set()), Names("task", set())
    candidate_names.extend(workflows)
    task_names.extend(tasks)
    return candidate_names.keys, task_names.keys


def folder_outcomes(
    folder: Path, evaluator: Evaluator, workflows: Sequence[Workflow], tasks: Sequence[Task]
) -> list[tuple[int, int, Outcome]] | None:
    """What an earlier race or comparison measured on the same terms. None for any other path."""
    path = folder / results.JOURNAL_FILE
    records = read_log(path, JOURNAL) if is_journal(path) else []
    if (terms := _terms(records)) is None:
        return None
    if terms["terms"] != evaluator.terms:
        return []
    rows, columns = ({key: index for index, key in enumerate(keys)} for keys in pair_keys(workflows, tasks))
    same_unit = terms["cost_unit"] == evaluator.cost_unit
    return [
        (
            rows[record["candidate"]],
            columns[record["task"]],
            Outcome(
                record["score"], record.get("reported_cost") if same_unit else None, record.get("seconds")
            ),
        )
        for record in records
        if record.get("type") == "outcome" and record["candidate"] in rows and record["task"] in columns
    ]


def _terms(records: Sequence[Record]) -> Record | None:
    return next((record for record in records if record.get("type") == "terms"), None)


def _aside(path: Path, terms: str) -> Path:
    return path.with_stem(f"{path.stem}-{terms[:8]}")
