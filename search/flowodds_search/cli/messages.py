"""What `flowodds search` prints: its forecast, and how it ended."""

from __future__ import annotations

import dataclasses
import math
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from flowodds.cli.messages import counted
from flowodds_search.llm.caps import Caps, Usage
from flowodds_search.loop import HELD_OUT_CAP_SHARE, Measured, SearchResult, Start
from flowodds_search.loop.base import DUEL_TASKS
from flowodds_search.loop.forecast import Tariff, Work, kept_share


def forecast_lines(
    settings: Any,
    tariff: Tariff,
    held_out: int,
    *,
    with_scorer: bool,
    start: Start | None,
    has_duel: bool,
    models: Sequence[str],
) -> Iterator[str]:
    """`tariff.caps` has the user's prices alone. `models` are the further LLMs."""
    tasks, given, entrants = len(tariff.tasks), tariff.caps, len(models) + bool(start)
    judges = [tariff.grader.llm.name] if tariff.grader.llm else []
    names = list(dict.fromkeys([tariff.executor[0], tariff.optimizer[0], *models, *judges]))
    prices = given.with_table_prices(*names).prices
    unpriced = [name for name in names if name not in prices]
    priced = tariff._replace(caps=Caps(prices=prices))
    start_calls = start.workflow.llm_calls[1] if start else 1
    duel = min(tasks, DUEL_TASKS) if start and has_duel else 0

    def usages(guided: bool) -> list[Usage]:
        guesses = settings.forecast(tasks, held_out, guided, entrants)
        # The baseline runs on the held-out tasks, and a duel takes both sides.
        extra_runs, extra_calls = held_out + 2 * duel, (held_out + duel) * start_calls
        works = [
            Work(w.runs + extra_runs, w.calls + extra_calls + duel * w.calls / w.runs, w.optimizer_calls)
            for w in guesses
        ]
        # Which LLM a search will favour is unknown, so the range runs from the cheapest to the dearest.
        tariffs = [priced._replace(executor=(name, tariff.executor[1])) for name in (names[0], *models)]
        return [
            pick((each.usage(work) for each in tariffs), key=lambda usage: usage.dollars)
            for pick, work in zip((min, max), works, strict=True)
        ]

    for label, guided in (("With the scorer", True), ("As published (--no-scorer)", False)):
        low, high = usages(guided)
        dollars = "" if unpriced else f", {_dollars(low.dollars)} to {_dollars(high.dollars)}"
        yield f"{label}: about {low.calls:,} to {high.calls:,} calls{dollars}"
    if unpriced:
        yield f"For dollars, pass --price: there is none for {', '.join(n or '--llm' for n in unpriced)}."
    else:
        for name in (name for name in names if name not in given.prices):
            amounts = f"${prices[name].input:g} in and ${prices[name].output:g} out per million tokens"
            yield f"{name} is at the LLM table's list price, {amounts}; --price gives yours."
        yield "Dollars assume replies of a few hundred tokens. Reasoning models bill more."
    low, high = usages(with_scorer)
    for unit in ("calls", "tokens", "dollars"):
        cap = getattr(given, unit)
        if cap is not None and cap * (1 - HELD_OUT_CAP_SHARE) < getattr(high, unit):
            odds = "will probably" if cap < getattr(low, unit) else "may"
            yield f"The cap of {cap:,} {unit} {odds} end the search early."
    caps = dataclasses.replace(given, prices=prices, dollars=None if unpriced else given.dollars)
    work = settings.first_proposal(tasks, with_scorer, entrants)
    if warning := tariff._replace(caps=caps).warning(work, kept_share(bool(held_out), bool(start))):
        yield f"Warning: {warning}"


def result_lines(
    result: SearchResult, spent: str, out: Path, report: Path | None
) -> Iterator[tuple[str, str]]:
    yield "Ended", "finished" if result.reason == "finished" else f"early: {result.message}"
    yield "Winner", result.winner.name if result.winner else "none, since nothing was measured"
    if result.winner:
        yield "Held out", _describe(result.held_out)
    if result.baseline and result.baseline is not result.held_out:
        yield "Baseline", f"{_describe(result.baseline)} ({result.baseline_name})"
    if comparison := result.comparison:
        if result.baseline is not result.held_out:
            difference, low, high = (f"{100 * value:+.1f}" for value in comparison[:3])
            pairs = counted(comparison.pairs, "task")
            yield "Gain", f"{difference} points, paired on {pairs} (95% interval: {low} to {high})"
        yield "Verdict", comparison.describe(result.baseline_name)
    elif isinstance(result.winner, Start):
        yield "Verdict", f"The search found nothing better than {result.winner.name}."
    if result.adapted_held_out:
        yield "Adapted", _describe(result.adapted_held_out)
    yield "Spent", spent
    yield from (("Note", note) for note in result.notes)
    yield "Output", str(out)
    if report:
        yield "Report", str(report)
    is_no_gain = comparison is not None and comparison.verdict == "nothing better"
    if result.winner and result.reason in ("finished", "cap") and not is_no_gain:
        yield "Deploy", f"flowodds deploy {shlex.quote(str(out))} --out solver.py"
    if result.reason != "finished":
        yield "Resume", f"run the same command{' with a higher cap' if result.reason == 'cap' else ''}"


def _describe(measured: Measured) -> str:
    if measured.mean is None:
        return "not measured"
    text = f"{measured.mean:.1%}, measured on {len(measured.scores):,} of {counted(measured.tasks, 'task')}"
    if cost := measured.per_task:
        dollars = f", {_dollars(cost['dollars'])}" if cost["dollars"] else ""
        text += f"; per task {cost['calls']:.1f} calls, {cost['tokens']:,.0f} tokens{dollars}"
    return text


def _dollars(amount: float) -> str:
    return (
        f"${amount:,.2f}"
        if amount >= 0.1 or not amount
        else f"${amount:.{1 - math.floor(math.log10(amount))}f}"
    )
