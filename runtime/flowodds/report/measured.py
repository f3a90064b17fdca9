"""The page for a race, a comparison, a search or a journal."""

from __future__ import annotations

import difflib
import os
from pathlib import Path
from typing import Any

from flowodds.errors import FlowoddsError, InputError
from flowodds.report import sections
from flowodds.report.contest import Contender, Contest
from flowodds.report.diagram import lay_out
from flowodds.report.journals import read_journal
from flowodds.report.rendering import render
from flowodds.report.results import read_contest
from flowodds.report.scales import for_scores, linear
from flowodds.report.searches import SUMMARY_FILE, read_search
from flowodds.storage.atomic import replacing_file
from flowodds.storage.journal import is_journal
from flowodds.storage.results import JOURNAL_FILE, REPORT_FILE, RESULT_FILE

_LEADERS = 3
_MAX_CHANGED_LINES = 200


def write_report(source: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Write the page for a folder or a journal, by default as report.html there, and return its path."""
    source, page = Path(source), render_report(source)
    beside = source / REPORT_FILE if source.is_dir() else source.with_name(f"{source.stem}-{REPORT_FILE}")
    path = Path(out or beside)
    with replacing_file(path) as partial:
        partial.write_text(page, "utf-8")
    return path


def render_report(source: str | os.PathLike[str]) -> str:
    """The page for the output folder of a race, a comparison or a search, or for a journal."""
    path = Path(source)
    try:
        if (path / RESULT_FILE).is_file():
            result, contest = read_contest(path)
            return _comparison(result, contest) if result["kind"] == "compare" else _race(result, contest)
        if (path / SUMMARY_FILE).is_file():
            return _search(path)
        if is_journal(journal := path / JOURNAL_FILE if path.is_dir() else path):
            return _journal(journal, is_unfinished=path.is_dir())
    except FlowoddsError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"there is no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: its records are damaged: {cause}") from error
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    raise InputError(
        f"{path}: this is not the --out folder of a race, a comparison or a search, nor a journal"
    )


def _page(template: str, contest: Contest, **values: Any) -> str:
    return render(template, contest=contest, sections=sections, lay_out=lay_out, **values)


def _race(result: dict[str, Any], contest: Contest) -> str:
    return _page("race.html", contest, result=result, leaders=contest.measured[:_LEADERS])


def _journal(path: Path, *, is_unfinished: bool) -> str:
    _, contest = read_journal(path, {})
    if not contest.evaluations:
        raise InputError(f"{path}: nothing has been evaluated yet")
    tasks = len({run.task for run in contest.evaluations})
    return _race({"tasks": tasks, "journal": path.name, "unfinished": is_unfinished}, contest)


def _comparison(result: dict[str, Any], contest: Contest) -> str:
    ends = [result[name] for name in ("low", "high") if result[name] is not None]
    return _page(
        "comparison.html",
        contest,
        result=result,
        scale=for_scores([*ends, -1.5 * result["margin"], 0.5 * result["margin"]]),
        changes=_changes(*contest.contenders),
    )


def _changes(candidate: Contender, baseline: Contender) -> list[str]:
    """The lines of a unified diff, from the baseline to the candidate."""
    lines = list(difflib.unified_diff(_spelled_out(baseline), _spelled_out(candidate), n=2, lineterm=""))[3:]
    return [" …" if line.startswith("@@") else line for line in lines[:_MAX_CHANGED_LINES]] + [" …"] * (
        len(lines) > _MAX_CHANGED_LINES
    )


def _spelled_out(contender: Contender) -> list[str]:
    lines, workflow = [f"LLM: {contender.llm}"] if contender.llm else [], contender.workflow
    if workflow is None:
        return lines
    if workflow.code is not None:
        return [*lines, *workflow.code.splitlines(), *workflow.prompts.splitlines()]
    for node in workflow.nodes:
        settings = {name: value for name, value in node.to_dict().items() if name not in ("id", "prompt")}
        lines += [f"Step {node.id}"] * (len(workflow.nodes) > 1)
        lines += [*(f"{name}: {value}" for name, value in settings.items()), *node.prompt.splitlines()]
    return lines + [f"{source} → {target}" for source, target in workflow.edges]


def _search(folder: Path) -> str:
    search = read_search(folder)
    curve = [(point["calls"], point["validation_estimate"]) for point in search.summary["curve"]]
    winner = [
        one.estimate for one in search.held_out.contenders if one.estimate.index == search.held_out.best
    ]
    heights = [*(score for _, score in curve), *(end for found in winner for end in (found.low, found.high))]
    return _page(
        "search.html",
        search.contest,
        search=search,
        leaders=search.contest.measured[:_LEADERS],
        curve=curve,
        x=linear([0, search.summary["search_calls"], *(calls for calls, _ in curve)], least_step=1),
        y=for_scores(heights),
    )
