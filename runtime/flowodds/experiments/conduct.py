"""Runs a race or a comparison in a sitting, and writes down its result."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from flowodds.digest import digest
from flowodds.errors import FlowoddsError
from flowodds.experiments.evaluator import Bill
from flowodds.experiments.inputs import Candidate
from flowodds.experiments.journals import pair_keys
from flowodds.experiments.redaction import without_keys
from flowodds.experiments.sitting import Experiment, Sitting
from flowodds.experiments.summary import markdown
from flowodds.racing import Comparison, Race
from flowodds.racing.records import Estimate, Preference
from flowodds.storage.atomic import replacing_file
from flowodds.storage.results import FEW_RUNS, SUMMARY_FILE, Evaluated, write_result

Result = dict[str, Any]


def run_race(
    sitting: Sitting, *, prefer: Preference, tolerance: float, confidence: float | None, repeats: int
) -> Result:
    experiment = sitting.experiment
    with Race(
        experiment.workflows,
        experiment.tasks,
        budget=0,
        scorer=experiment.scorer,
        seed=experiment.seed,
        confidence=confidence,
        tolerance=tolerance,
        repeats=repeats,
        journal=sitting.journal,
        name="race",
        timeout=experiment.evaluator.timeout,
        prefer=prefer,
    ) as race:
        for candidate, task, outcome in experiment.known:
            race.record(candidate, task, outcome)
        sitting.drive(race, "race")
        standings = race.result()
    evaluations = sitting.evaluations("race", others=False)
    best = (
        standings.best
        if standings.best is not None and standings.estimates[standings.best].measurements
        else None
    )
    rows = [_standing(estimate) for estimate in standings.estimates]
    own = {
        "kind": "race",
        "winner": None if best is None else experiment.candidates[best].label,
        "best": best,
        "prefer": prefer,
        "tolerance": tolerance,
        "confidence": standings.confidence,
        "trust": standings.trust,
        "frontier": [index for index in standings.frontier if rows[index]["measurements"]],
    }
    return _conclude(
        sitting, own, rows, evaluations, standings.evaluations, standings.reason, standings.cause
    )


def run_comparison(sitting: Sitting, *, margin: float, confidence: float, fixed: bool) -> Result:
    experiment = sitting.experiment
    candidate, baseline = experiment.workflows
    name = "compare-" + digest(*pair_keys(experiment.workflows, ())[0])[:12]
    with Comparison(
        candidate,
        baseline,
        experiment.tasks,
        budget=0,
        margin=margin,
        confidence=confidence,
        scorer=experiment.scorer,
        seed=experiment.seed,
        known=[(baseline, experiment.tasks[task], outcome) for _, task, outcome in experiment.known],
        fixed=fixed,
        journal=sitting.journal,
        name=name,
        timeout=experiment.evaluator.timeout,
    ) as comparison:
        sitting.drive(comparison, name)
        gate = comparison.gate()
    evaluations = [one for one in sitting.evaluations(name, others=True) if one.candidate or not one.known]
    errors = [one.error for one in evaluations if one.candidate == 0 and one.score is not None]
    if gate.verdict == "pass" and gate.candidate.mean == gate.baseline.mean == 0 and all(errors):
        raise FlowoddsError(
            f"no verdict: the candidate always crashed, and the baseline scored 0: {errors[-1]}"
        )
    rows = [
        {
            "measurements": gate.pairs,
            "measured_mean": side.mean,
            "outages": sum(one.candidate == index and one.score is None for one in evaluations),
            "cost": side.cost,
            "seconds": side.seconds,
        }
        for index, side in enumerate((gate.candidate, gate.baseline))
    ]
    own = {
        "kind": "compare",
        "verdict": gate.verdict,
        "difference": None if math.isnan(gate.difference) else gate.difference,
        **{name: getattr(gate, name) for name in ("low", "high", "margin", "confidence", "pairs")},
        "more_needed": gate.needed,
        "known": gate.reused,
    }
    if gate.verdict != "undecided":
        sitting.stop = None
    return _conclude(sitting, own, rows, evaluations, gate.evaluations, gate.reason, gate.cause)


def plan(experiment: Experiment, command: str, repeats: float) -> Result:
    """What `--dry-run` tells: what it would spend from the start, beside a full pass."""
    evaluator, tasks = experiment.evaluator, len(experiment.tasks)
    full = len(experiment.candidates) * tasks
    most = min(experiment.budget, evaluator.affordable(), max(repeats * full - experiment.known_scores, 0))
    each = _mean_bill([evaluator.expected(workflow) for workflow in experiment.workflows])

    def spending(count: float) -> Result | None:
        amounts = {
            unit: None if amount is None else amount * count for unit, amount in each._asdict().items()
        }
        return {"evaluations": int(count), **_whole(amounts)} if math.isfinite(count) else None

    return {
        "kind": "dry-run",
        "command": command,
        "candidates": [candidate.label for candidate in experiment.candidates],
        "tasks": tasks,
        "grader": evaluator.grader,
        "known": experiment.known_scores,
        "planned": spending(most),
        "full_pass": spending(full),
    }


def _standing(estimate: Estimate) -> Result:
    """`basis` says what `mean`, `low` and `high` are. Only `measured_mean` is a plain measurement."""
    row = {name: value for name, value in asdict(estimate).items() if name != "index"}
    if estimate.measurements:
        return {
            "basis": "estimated" if estimate.measurements >= FEW_RUNS else "estimated from few runs",
            **row,
        }
    if estimate.predicted is None:
        return {"basis": None, **row, "mean": None, "low": None, "high": None}
    return {"basis": "predicted", **row}


def _conclude(
    sitting: Sitting,
    own: Result,
    rows: list[Result],
    evaluations: list[Evaluated],
    paid: int,
    reason: str,
    cause: object,
) -> Result:
    from flowodds.report import write_report

    experiment, evaluator = sitting.experiment, sitting.experiment.evaluator
    if sitting.stop:
        reason, cause = sitting.stop.reason, str(sitting.stop) or None
    elif cause is not None:
        cause = str(cause) if isinstance(cause, FlowoddsError) else f"{type(cause).__name__}: {cause}"
    cause = cause and without_keys(str(cause))
    if all(one.score is None for one in evaluations):
        raise FlowoddsError(f"nothing was measured: {_why_nothing(reason, cause, evaluations)}")
    costs = [one.cost for one in evaluations if one.cost is not None and not one.known]
    spent = {"evaluations": paid, **evaluator.spent()._asdict(), "cost": math.fsum(costs) if costs else None}
    crashes = Counter(one.candidate for one in evaluations if one.score == 0 and one.error)
    rows = [{**row, "crashes": crashes[index]} for index, row in enumerate(rows)]
    result = {
        "known": experiment.known_scores,
        **own,
        "reason": reason,
        "cause": cause,
        "tasks": len(experiment.tasks),
        "grader": evaluator.grader,
        "cost_unit": evaluator.cost_unit,
        "spent": spent,
        "full_pass": _full_pass(experiment, rows, spent),
        "candidates": [_described(*pair) for pair in zip(experiment.candidates, rows, strict=True)],
    }
    write_result(sitting.folder, result, evaluations)
    with replacing_file(sitting.folder / SUMMARY_FILE) as partial:
        partial.write_text(markdown(result), "utf-8")
    write_report(sitting.folder)
    return result


def _why_nothing(reason: str, cause: object, evaluations: Sequence[Evaluated]) -> object:
    errors = [one.error for one in evaluations if one.error]
    if reason in ("outage", "interrupted") or errors:
        return cause if cause and reason != "cap" else errors[-1]
    if evaluations:
        return f"none of {len(evaluations):,} evaluations gave a score between 0 and 1"
    limit = f"{cause}; raise them" if reason == "cap" else "the budget is used up; raise it"
    return f"{limit}, or name a new --out, since all that its folder has spent counts"


def _described(candidate: Candidate, row: Result) -> Result:
    workflow = candidate.workflow
    return {
        "id": candidate.label,
        "name": workflow.id,
        "llm": workflow.model,
        **row,
        "workflow": workflow.to_dict(),
    }


def _full_pass(experiment: Experiment, rows: Sequence[Result], spent: Result) -> Result:
    """Every candidate once on every task. One without a measured cost counts at the others' mean."""
    evaluator, count = experiment.evaluator, len(rows) * len(experiment.tasks)
    each = _mean_bill([evaluator.expected(workflow) for workflow in experiment.workflows])
    costs = [row["cost"] for row in rows if row["cost"] is not None]
    cost = fmean(costs) * count if costs else None
    dollars = None
    if cost is not None and evaluator.cost_unit == "dollars":
        grading = evaluator.expected(None).dollars or 0
        if spent["dollars"] is not None and spent["cost"] is not None:
            # The guess at a judge's price must not inflate the saving. What else was paid caps it.
            grading = min(grading, max(spent["dollars"] - spent["cost"], 0) / spent["evaluations"])
        dollars = cost + count * grading
    calls = None if each.calls is None else round(each.calls * count)
    return {"evaluations": count, "calls": calls, "dollars": dollars, "cost": cost}


def _mean_bill(bills: Sequence[Bill]) -> Bill:
    return Bill(*(None if None in amounts else fmean(amounts) for amounts in zip(*bills, strict=True)))


def _whole(amounts: Result) -> Result:
    return {unit: n if n is None or unit == "dollars" else round(n) for unit, n in amounts.items()}
