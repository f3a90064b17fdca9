"""An output folder's journal. It holds outcomes on one set of terms: one function, or one grader."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from flowodds.errors import InputError
from flowodds.experiments.evaluator import Evaluator
from flowodds.racing.memory import Names
from flowodds.storage import results
from flowodds.storage.journal import Journal
from flowodds.storage.log import Record
from flowodds.task import Task
from flowodds.workflow import Workflow

_CONCLUSIONS = (results.SUMMARY_FILE, results.REPORT_FILE, results.RESULT_FILE, results.EVALUATIONS_FILE)
WRITTEN = (*_CONCLUSIONS, results.REPLIES_FILE)


def require_output_folder(folder: Path, candidates: Sequence[str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: --out must name a folder, not a file")
    for path in candidates:
        if folder.resolve().is_relative_to(Path(path).resolve()):
            raise InputError(f"{folder}: --out is inside {path}, where it would be read as candidates")
    if not (folder / results.JOURNAL_FILE).exists():
        for name in WRITTEN:
            if (folder / name).exists():
                raise InputError(f"{folder}: --out would overwrite its {name}; name another folder")


def open_journal(folder: Path, evaluator: Evaluator, say: Callable[[str], None]) -> Journal:
    """A journal on other terms is put aside, and comes back if they do.

    The last sitting's conclusions go, so that they cannot pass for those of one that is killed or fails.
    """
    path = folder / results.JOURNAL_FILE
    journal = Journal(path)
    terms = terms_in(journal.log.records)
    if terms is None and journal.log.records:
        journal.close()
        raise InputError(f"{path}: is the journal of something else, such as a search; name another --out")
    for name in _CONCLUSIONS:
        (folder / name).unlink(missing_ok=True)
    if terms and terms["terms"] != evaluator.terms:
        journal.close()
        aside = path.replace(_aside(path, terms["terms"]))
        say(f"The function, grader or its settings changed, so earlier scores are not reused: see {aside}")
        if _aside(path, evaluator.terms).exists():
            _aside(path, evaluator.terms).replace(path)
        journal = Journal(path)
        terms = terms_in(journal.log.records)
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


def terms_in(records: Sequence[Record]) -> Record | None:
    return next((record for record in records if record.get("type") == "terms"), None)


def _aside(path: Path, terms: str) -> Path:
    return path.with_stem(f"{path.stem}-{terms[:8]}")
