"""A result in words and a table, for a terminal or for a pull request."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flowodds.escaping import counted, terminal_text
from flowodds.storage.results import FEW_RUNS

Result = Mapping[str, Any]
Quote = Callable[[str], str]
_MOST_ROWS = 20
_BAR = "\\|"
_NO_SAVING = "A race uses what its limits allow, and these allow a full pass. Lower them to save."
_ENDINGS = {
    "outage": "Outages stopped it early. The same command resumes it.",
    "interrupted": "It was interrupted. The same command resumes it.",
}


def text(result: Result) -> str:
    headline, rows, notes = _parts(result, terminal_text)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = ["<" if _is_words(place, name) else ">" for place, name in enumerate(rows[0])]
    lines = ["  ".join(map("{:{}{}}".format, row, aligns, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "", headline, *notes, ""])


def markdown(result: Result) -> str:
    headline, (header, *rows), notes = _parts(result, _code)
    rule = ["---" if _is_words(place, name) else "---:" for place, name in enumerate(header)]
    table = [f"| {' | '.join(cell.replace('|', _BAR) for cell in row)} |" for row in (header, rule, *rows)]
    return "\n".join([f"### {headline}", "", *table, "", *(f"- {note}" for note in notes), ""])


def _is_words(place: int, header: str) -> bool:
    return place == 0 or header == "Note"


def _code(name: str) -> str:
    """In a code span nothing is markup, and nobody is mentioned."""
    name = terminal_text(name)
    fence = "`" * (max(map(len, re.findall("`+", name)), default=0) + 1)
    return f"{fence} {name} {fence}" if "`" in name else f"`{name}`"


def _parts(result: Result, quote: Quote) -> tuple[str, list[list[str]], list[str]]:
    build = {"race": _race, "compare": _comparison, "dry-run": _dry_run}[result["kind"]]
    headline, rows, notes = build(result, quote)
    filled = [place for place in range(len(rows[0])) if any(row[place] for row in rows[1:])]
    return headline, [[row[place] for place in filled] for row in rows], notes


def _race(result: Result, quote: Quote) -> tuple[str, list[list[str]], list[str]]:
    candidates, best = result["candidates"], result["best"]
    order = sorted(
        range(len(candidates)),
        key=lambda i: (i != best, not candidates[i]["measurements"], -(candidates[i]["mean"] or 0)),
    )
    rows = [["Candidate", "Estimate", "90% interval", "Measured", "Runs", *_expense_headers(result), "Note"]]
    for index in order[:_MOST_ROWS]:
        one = candidates[index]
        score = interval = measured = ""
        marks = ["frontier"] if index in result["frontier"] else []
        if one["measurements"]:
            score, interval = _estimate(one), f"{one['low']:.0%} to {one['high']:.0%}"
            measured = f"{one['measured_mean']:.0%}"
        elif one["status"] == "racing":
            marks = ["not run" if one["mean"] is None else f"not run; predicted {one['mean']:.0%}"]
        marks += [] if one["status"] == "racing" else [one["status"]]
        marks += [counted(one["outages"], "outage")] if one["outages"] else []
        marks += [f"{one['crashes']:,} crashed"] if one["crashes"] else []
        figures = score, interval, measured, f"{one['measurements']:,}"
        rows.append([quote(one["id"]), *figures, *_expenses(one, result), ", ".join(marks)])
    notes = [f"{len(order) - _MOST_ROWS:,} more are in result.json."] if len(order) > _MOST_ROWS else []
    if best is None:
        return "No winner: no candidate that was measured can win.", rows, notes + _closing(result, quote)
    winner = candidates[best]
    headline = (
        f"{'Leader so far' if result['reason'] in _ENDINGS else 'Winner'}: {quote(winner['id'])}, "
        f"estimated at {_estimate(winner)} from {counted(winner['measurements'], 'run')}"
    )
    if result["prefer"] == "cheapest" and winner["cost"] is None:
        notes.append("No costs were recorded, so the cheapest is a guess from calls and list prices.")
    elif result["prefer"] == "cheapest":
        headline += f", the cheapest within {_points(result['tolerance'])} of the best"
    rivals = sum(
        one["high"] > winner["mean"] for i, one in enumerate(candidates) if i != best and one["measurements"]
    )
    if result["confidence"] >= 0.5:
        notes.append(f"The outcomes show that with {int(100 * result['confidence'])}% confidence.")
    elif rivals:
        notes.append(f"It is the best bet, not a proof: {counted(rivals, 'other')} could score as well.")
    notes.append("Measured is the plain mean of the runs; the estimate allows for how hard their tasks were.")
    if any(0 < candidates[index]["measurements"] < FEW_RUNS for index in order[:_MOST_ROWS]):
        notes.append(
            f"\N{ALMOST EQUAL TO} marks under {FEW_RUNS} runs: such an estimate mostly follows the others."
        )
    return f"{headline}.", rows, notes + _closing(result, quote)


def _estimate(candidate: Result) -> str:
    is_rough = candidate["measurements"] < FEW_RUNS
    return f"\N{ALMOST EQUAL TO}{candidate['mean']:.0%}" if is_rough else f"{candidate['mean']:.1%}"


def _points(difference: float) -> str:
    return "1 point" if difference == 0.01 else f"{100 * difference:g} points"


def _comparison(result: Result, quote: Quote) -> tuple[str, list[list[str]], list[str]]:
    rows = [["Compared", "Score", "Outages", "Crashes", *_expense_headers(result)]]
    for role, one in zip(("Candidate", "Baseline"), result["candidates"], strict=True):
        score = "" if one["measured_mean"] is None else f"{one['measured_mean']:.1%}"
        failures = (str(one[name] or "") for name in ("outages", "crashes"))
        rows.append([f"{role} {quote(one['id'])}", score, *failures, *_expenses(one, result)])
    margin = _points(result["margin"])
    headline = {
        "pass": f"Pass: the candidate is shown to be less than {margin} worse, if worse at all.",
        "fail": "Fail: the candidate is shown to be worse.",
        "undecided": f"Undecided: the candidate is not shown to be worse, nor to be within {margin}.",
    }[result["verdict"]]
    notes = []
    if result["pairs"]:
        difference, low, high = (f"{100 * result[name]:+.1f}" for name in ("difference", "low", "high"))
        notes.append(
            f"Difference: {difference} points on {counted(result['pairs'], 'pair')}; "
            f"from {low} to {high}, each bound at {100 * result['confidence']:g}% confidence."
        )
    if result["verdict"] == "undecided":
        more = result["more_needed"]
        notes.append(
            f"About {more:,} more evaluations would probably settle it."
            if more
            else "The outcomes so far do not show how many more evaluations would settle it."
        )
    return headline, rows, notes + _closing(result, quote)


def _dry_run(result: Result, quote: Quote) -> tuple[str, list[list[str]], list[str]]:
    rows = [["Estimate", "Evaluations", "Calls", "Tokens", "Dollars"]]
    for name, bill in (("This run", result["planned"]), ("A full pass", result["full_pass"])):
        bill = bill or {}
        counts = [
            "" if bill.get(unit) is None else f"{bill[unit]:,}" for unit in ("evaluations", "calls", "tokens")
        ]
        rows.append([name, counts[0] or "no limit", *counts[1:], _dollars(bill.get("dollars"))])
    size = f"{counted(len(result['candidates']), 'candidate')} on {counted(result['tasks'], 'task')}"
    notes = [f"{size}, graded by {quote(result['grader'])}."]
    notes += [f"{counted(result['known'], 'known outcome')} would be used."] if result["known"] else []
    if result["full_pass"]["calls"] is None:
        notes.append("What an evaluation calls and costs is up to your function.")
    else:
        notes.append(
            "These guess at the length of replies, and count from an empty folder. The caps are exact."
        )
    if result["full_pass"]["calls"] and result["full_pass"]["dollars"] is None:
        notes.append("For dollars, give a --price for the LLMs that the table does not price.")
    planned = (result["planned"] or {}).get("evaluations", 0)
    if result["command"] == "race" and planned >= result["full_pass"]["evaluations"]:
        notes.append(_NO_SAVING)
    return "Dry run: nothing was called or written.", rows, notes


def _closing(result: Result, quote: Quote) -> list[str]:
    spent, full = result["spent"], result["full_pass"]
    share = spent["evaluations"] / full["evaluations"]
    line = f"Spent {_bill(spent, result, '')}: {share:.0%} of a full pass of {_bill(full, result, 'about ')}."
    notes = [line + (f" Reused {counted(result['known'], 'known outcome')}." if result["known"] else "")]
    if {one["measured_mean"] for one in result["candidates"]} - {None} == {0}:
        notes.insert(0, "Every run scored 0, so nothing tells the candidates apart. Check the grader.")
    if result["kind"] == "race" and share >= 1:
        notes.append(_NO_SAVING)
    if ending := _ENDINGS.get(result["reason"]):
        notes.append(ending + (f" Cause: {quote(result['cause'])}" if result["reason"] == "outage" else ""))
    return notes


def _bill(bill: Result, result: Result, about: str) -> str:
    parts = [] if bill["calls"] in (None, bill["evaluations"]) else [counted(bill["calls"], "call")]
    if bill["dollars"] is not None:
        parts.append(about + _dollars(bill["dollars"]))
    elif bill["cost"] is not None:
        is_tokens = result["cost_unit"] == "tokens"
        parts.append(
            f"{about}{bill['cost']:,.0f} tokens" if is_tokens else f"cost {about}{_amount(bill['cost'])}"
        )
    return counted(bill["evaluations"], "evaluation") + (f" ({', '.join(parts)})" if parts else "")


def _expense_headers(result: Result) -> Sequence[str]:
    return {"dollars": "$ per 1,000", "tokens": "Tokens"}.get(result["cost_unit"], "Cost"), "Seconds"


def _expenses(candidate: Result, result: Result) -> Sequence[str]:
    cost, seconds = candidate["cost"], candidate["seconds"]
    scale = 1000 if result["cost_unit"] == "dollars" else 1
    return "" if cost is None else _amount(scale * cost), f"{seconds:.2f}" if (seconds or 0) >= 0.005 else ""


def _amount(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 20 else f"{amount:.3g}"


def _dollars(amount: float | None) -> str:
    return "" if amount is None else f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"
