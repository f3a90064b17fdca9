"""The report's page: the ranking, the frontier, and the leading workflows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib.resources import files

from flowodds.batch.ranking import Ranking, Row, calls_text, notes_text
from flowodds.escaping import counted
from flowodds.report.diagram import render_diagram
from flowodds.report.frontier import frontier_ranks, render_frontier
from flowodds.report.markup import text
from flowodds.workflow import Workflow

_DEFAULT_ROWS = 100
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def render_report(ranking: Ranking, *, top: int | None, refused: int) -> str:
    rows = list(ranking.rows(top or _DEFAULT_ROWS))
    leaders = list(zip(rows, ranking.leaders(), strict=False))
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    shown = f"The best {len(rows):,} of {len(ranking):,}. " if len(rows) < len(ranking) else ""
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>flowodds: predicted ranking</title><style>{style}</style></head><body>",
        *_introduction(ranking, refused),
        "<h2>Ranking</h2>",
        f'<p class="quiet">{shown}Bands span one standard deviation either way, on a scale from 0 to 1. '
        "Where they overlap, only running the workflows can tell them apart.</p>",
        _table("ranking", rows, len(leaders)),
        *_frontier(ranking, len(leaders)),
        "<h2>Leading workflows</h2>",
        '<p class="quiet">Each box is a step, with its source line. Arrows carry outputs. '
        "A coloured outline marks the steps whose output is returned.</p>",
        *(_leader(row, workflow) for row, workflow in leaders),
        "</body></html>",
    ]
    return "\n".join(lines) + "\n"


def _introduction(ranking: Ranking, refused: int) -> Iterator[str]:
    model = f", executed by {text(ranking.model)} unless they name another LLM" if ranking.model else ""
    yield "<h1>Predicted ranking</h1>"
    scope = f"{counted(len(ranking), 'workflow')} on {counted(ranking.tasks, 'task')}"
    yield f'<p class="quiet">{scope}{model}.</p>'
    yield (
        '<p class="notice">These scores are predictions; nothing was run. Trust the order within one '
        "framework more than the level, which depends on your grader, and measure the leaders before "
        "choosing one.</p>"
    )
    if ranking.unfamiliar_tasks:
        share = f"{ranking.unfamiliar_tasks:,} of {counted(ranking.tasks, 'task')}"
        yield f'<p class="warning">Unlike the training data: {share}.</p>'
    if refused:
        yield f'<p class="error">Refused, and missing from this page: {counted(refused, "input")}.</p>'


def _frontier(ranking: Ranking, linked: int) -> Iterator[str]:
    yield "<h2>Predicted score against LLM calls</h2>"
    ranks = frontier_ranks(ranking)
    if not ranks:
        yield '<p class="quiet">Every workflow has an error.</p>'
        return
    yield (
        '<p class="quiet">The line is the efficient frontier: no workflow is predicted to do better with so '
        "few calls. Workflows with an error are left out.</p>"
    )
    yield f'<div class="scroll">{render_frontier(ranking, ranks)}</div>'
    yield _table("frontier", map(ranking.row, ranks), linked)


def _table(id: str, rows: Iterable[Row], linked: int) -> str:
    head = (
        '<th class="number">Rank</th><th>Workflow</th><th class="number">Predicted score</th>'
        '<th>Uncertainty</th><th class="number">LLM calls</th><th>Notes</th>'
    )
    body = "\n".join(_table_row(row, row["rank"] <= linked) for row in rows)
    table = f'<table id="{id}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    return f'<div class="scroll">{table}</div>'


def _table_row(row: Row, is_linked: bool) -> str:
    score, uncertainty, notes = row["score"], row["uncertainty"], notes_text(row)
    low, high = max(score - uncertainty, 0), min(score + uncertainty, 1)
    name = f'<a href="#rank-{row["rank"]}">{text(row["id"])}</a>' if is_linked else text(row["id"])
    return (
        f'<tr><td class="number">{row["rank"]}</td><td class="id">{name}</td>'
        f'<td class="number">{score:.3f} ± {uncertainty:.3f}</td>'
        f'<td><div class="range"><span style="left:{low:.1%};width:{high - low:.1%}"></span>'
        f'<span class="mean" style="left:{score:.1%}"></span></div></td>'
        f'<td class="number">{calls_text(row)}</td>'
        f'<td class="{"error" if notes.startswith("error") else "warning"}">{text(notes)}</td></tr>'
    )


def _leader(row: Row, workflow: Workflow) -> str:
    facts = [
        f"Predicted {row['score']:.3f} ± {row['uncertainty']:.3f}",
        f"LLM calls per task: {calls_text(row)}",
    ]
    facts += ["unlike the training data"] * row["unfamiliar"] + [text(row["source"])] * bool(row["source"])
    findings = "".join(
        f'<li><strong class="{f["severity"]}">{f["severity"]}</strong>'
        + (f", {f['part']} line {f['line']}" if f["line"] else "")
        + f": {text(f['message'])}</li>"
        for f in row["findings"]
    )
    return (
        f'<section id="rank-{row["rank"]}"><h3>#{row["rank"]} · {text(row["id"])}</h3>'
        f'<p class="quiet">{" · ".join(facts)}</p>{render_diagram(workflow, "arrow-" + str(row["rank"]))}'
        + (f"<ul>{findings}</ul>" if findings else '<p class="quiet">No findings.</p>')
        + "</section>"
    )
