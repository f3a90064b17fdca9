"""The output folder of a search: its summary, and the contests on its own and on held-out tasks."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from flowodds.errors import InputError
from flowodds.racing.records import Estimate
from flowodds.report.contest import Contender, Contest
from flowodds.report.journals import read_journal
from flowodds.report.results import score_interval
from flowodds.storage.documents import read_versioned
from flowodds.storage.results import JOURNAL_FILE, Evaluated
from flowodds.storage.versions import SEARCH_SUMMARY

SUMMARY_FILE = "summary.json"
_HELD_OUT_FILE = "held-out.jsonl"
# Release 0.1.0 did not write these.
_OPTIONAL = ("caps", "baseline", "comparison", "standings")


class Search(NamedTuple):
    """`costs_are_measured` is false where LLM calls were counted from the candidates' source."""

    summary: dict[str, Any]
    contest: Contest
    held_out: Contest
    costs_are_measured: bool


def read_search(folder: Path) -> Search:
    summary: dict[str, Any] = dict.fromkeys(_OPTIONAL)
    summary |= read_versioned(folder / SUMMARY_FILE, SEARCH_SUMMARY, "the summary of a search")
    held_out = _held_out(folder, summary)
    standings = {row["key"]: row for row in summary["standings"] or () if row.get("key")}
    keys: list[str] = []
    contest = Contest([], [])
    if (journal := folder / JOURNAL_FILE).is_file():
        # The journal has the held-out runs too. Release 0.1.0 did not list their tasks, but met them last.
        unseen = {run.task for run in held_out.evaluations} or summary["held_out"]["measured"]
        keys, contest = read_journal(journal, {key: row["name"] for key, row in standings.items()}, unseen)
    usage = [(standings.get(key) or {}).get("per_task") for key in keys]
    costs_are_measured = any(usage)
    unit = _cost_unit(summary) if costs_are_measured else "calls"
    source = _winning_source(folder)
    contenders, best = [], None
    for contender, used in zip(contest.contenders, usage, strict=True):
        workflow = contender.workflow
        if costs_are_measured:
            cost = used[unit] if used else None
        else:
            cost = workflow.llm_calls[1] if workflow else None
        if summary["winner"] and source and workflow and (workflow.code or "").strip() == source:
            contender = replace(contender, id=summary["winner"], name=summary["winner"])
        if contender.id == summary["winner"]:
            best = contender.estimate.index
        contenders.append(replace(contender, estimate=replace(contender.estimate, cost=cost)))
    contest = Contest(contenders, contest.evaluations, best, unit)
    return Search(summary, contest, held_out, costs_are_measured)


def _cost_unit(summary: Mapping[str, Any]) -> str:
    """Without a price, the dollars are 0."""
    return "dollars" if summary["spent"]["dollars"] else "tokens"


def _winning_source(folder: Path) -> str | None:
    path = folder / "winner" / "workflow.py"
    return path.read_text("utf-8", "replace").strip() if path.is_file() else None


def _held_out(folder: Path, summary: Mapping[str, Any]) -> Contest:
    """The winner, the baseline and the adapted winners, as far as they were measured."""
    path, unit = folder / _HELD_OUT_FILE, _cost_unit(summary)
    try:
        lines = (
            [json.loads(line) for line in path.read_bytes().splitlines() if line] if path.is_file() else []
        )
    except ValueError as error:
        raise InputError(f"{path}: is damaged: {error}") from error
    contenders: list[Contender] = []
    evaluations, roles = [], []
    for side, name, figures in (
        ("winner", summary["winner"], summary["held_out"]),
        ("baseline", (summary["baseline"] or {}).get("name"), summary["baseline"]),
        ("adapted", "the winner, adapted to each kind of task", summary["adapted_held_out"]),
    ):
        if not figures or not figures["measured"]:
            continue
        index, score, count = len(contenders), figures["score"], figures["measured"]
        runs = [
            Evaluated(
                index, line["id"], line["task"], run["score"], run[unit], None, run["answer"], run["error"]
            )
            for line in lines
            if (run := line.get(side))
        ]
        low, high = score_interval(score, (figures["standard_error"] or 0) ** 2 * (count - 1), count)
        cost = (figures.get("per_task") or {}).get(unit)
        estimate = Estimate(index, score, low, high, count, score, None, 0, "racing", cost)
        contenders.append(Contender(str(name), str(name), None, None, estimate))
        roles.append(side)
        evaluations += runs
    return Contest(contenders, evaluations, 0 if summary["held_out"]["measured"] else None, unit, roles)
