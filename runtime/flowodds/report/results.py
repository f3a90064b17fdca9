"""The folder of a race or a comparison, as a contest."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from statistics import NormalDist, fmean
from typing import Any

from flowodds.racing.records import Estimate
from flowodds.report.contest import Contender, Contest
from flowodds.storage.results import Evaluated, read_evaluations, read_result
from flowodds.workflow import Workflow

_DEVIATIONS = NormalDist().inv_cdf(0.95)


def read_contest(folder: Path) -> tuple[dict[str, Any], Contest]:
    result, evaluations = read_result(folder), read_evaluations(folder)
    contenders = []
    for index, record in enumerate(result["candidates"]):
        figures = {"index": index, "predicted": None, "status": "racing", **record}
        if "mean" not in record:
            figures |= _plain_estimate([run for run in evaluations if run.candidate == index])
        elif record["mean"] is None:  # neither run nor predicted, so the page shows no figure for it
            figures |= {"mean": 0.0, "low": 0.0, "high": 1.0, "predicted": None}
        estimate = Estimate(**{f.name: figures[f.name] for f in fields(Estimate) if f.name in figures})
        workflow = Workflow.from_dict(record["workflow"]) if record.get("workflow") else None
        contenders.append(Contender(record["id"], record["name"], record["llm"], workflow, estimate))
    roles = ("candidate", "baseline") if result["kind"] == "compare" else ()
    return result, Contest(contenders, evaluations, result.get("best"), result["cost_unit"], roles)


def score_interval(scores: Sequence[float]) -> tuple[float, float]:
    """90%, for the mean of independent scores, with the imagined extremes of Agresti and Coull."""
    imagined = _DEVIATIONS**2 / 2
    count = len(scores) + 2 * imagined
    centre = (sum(scores) + imagined) / count
    variance = (sum(score**2 for score in scores) + imagined) / count - centre**2
    reach = _DEVIATIONS * math.sqrt(variance / count)
    mean = fmean(scores) if scores else centre
    return min(max(centre - reach, 0.0), mean), max(min(centre + reach, 1.0), mean)


def _plain_estimate(runs: Sequence[Evaluated]) -> Mapping[str, float]:
    """A comparison draws its tasks at random, so there a plain mean over them is fair."""
    by_task = defaultdict(list)
    for run in runs:
        if run.score is not None:
            by_task[run.task].append(run.score)
    scores = [fmean(repeats) for repeats in by_task.values()]
    low, high = score_interval(scores)
    return {"mean": fmean(scores) if scores else 0.0, "low": low, "high": high}
