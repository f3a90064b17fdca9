"""A search that 0.1.0 finished. Its path cannot be retraced, so its result is read from its folder."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flowodds import Task
from flowodds.digest import digest
from flowodds.storage import versions
from flowodds.storage.log import read_log
from flowodds_search.files import read_document
from flowodds_search.graders import Grader
from flowodds_search.loop.result import Point, SearchResult, Winner
from flowodds_search.output import SUMMARY, read_manifest
from flowodds_search.session import Session

_NOTE = "flowodds 0.1.0 finished this search, and this is its result; to search anew, use another folder"


def recall(
    result: SearchResult,
    session: Session,
    grader: Grader,
    settings: Any,
    held_out: Sequence[Task],
    read_winner: Callable[[Path, dict[str, Any]], Winner],
) -> bool:
    """Fill in the result, if the journal's folder holds that of the very same search."""
    journal = session.receipts.path
    if journal is None or session.scope or not journal.with_name(SUMMARY).is_file():
        return False
    folder = journal.parent.resolve()
    try:
        summary = read_document(folder / SUMMARY)
        wanted = {name: getattr(result, name) for name in ("method", "with_scorer", "model", "grader")}
        if "guide" in summary or any(summary[name] != value for name, value in wanted.items()):
            return False
        defaults = dataclasses.asdict(type(settings)())
        if summary["reason"] != "finished" or defaults | summary["settings"] != result.settings:
            return False
        # That release's results end in a digest of the reply limit and of the user's grading code.
        terms = digest(str(session.executor.max_tokens), grader.version if grader.name[-2:] == "()" else "")
        if not any(key.endswith(terms[:8]) for key in session.receipts.results):
            return False
        winner = read_winner(*read_manifest(folder))
        others = {n: read_winner(*read_manifest(folder / n)) for n in summary["folders"] if n != "winner"}
        curve = [Point(p["calls"], p["validation_estimate"], winner) for p in summary["curve"][-1:]]
        calls = summary["search_calls"]
        scores = _held_out_scores(journal, held_out, summary["held_out"], terms[:8])
    except (ValueError, KeyError, TypeError):
        return False
    result.winner, result.others, result.curve, result.search_calls = winner, others, curve, calls
    result.held_out.scores, result.spent, result.recalled_from = scores, session.spent, folder
    result.notes.append(_NOTE)
    return True


def _held_out_scores(
    journal: Path, held_out: Sequence[Task], stored: dict[str, Any], terms: str
) -> list[float]:
    """Only their mean was stored. The journal may also hold those of earlier winners and adapted ones."""
    records, ids = read_log(journal, versions.JOURNAL), {task.id for task in held_out}
    keys = {r["key"] for r in records if r.get("type") == "task" and r.get("id") in ids}
    outcomes = [r for r in records if r.get("type") == "outcome" and r["run"].endswith(terms)]
    scores, count = [outcome["score"] for outcome in outcomes if outcome["task"] in keys], stored["measured"]
    stretches = (scores[first : first + count] for first in range(len(scores) - count + 1 if count else 0))
    return next((found for found in stretches if math.isclose(sum(found), stored["score"] * count)), [])
