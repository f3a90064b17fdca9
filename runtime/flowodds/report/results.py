"""The folder of a race or a comparison, as a contest."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from statistics import NormalDist, fmean, pvariance
from typing import Any

from flowodds.racing.records import Estimate
from flowodds.report.contest import Contender, Contest
from flowodds.storage.results import Evaluated, read_evaluations, read_result
from flowodds.workflow import Workflow

_DEVIATIONS = NormalDist().inv_cdf(0.95)
# For a candidate that was neither run nor predicted. The page shows no figure for it.
_UNKNOWN = {"mean": 0.0, "low": 0.0, "high": 1.0}


def read_contest(folder: Path) -> tuple[dict[str, Any], Contest]:
    result, evaluations = read_result(folder), read_evaluations(folder)
    contenders = []
    for index, record in enumerate(result["candidates"]):
        figures = {"index": index, "predicted": None, "status": "racing", **record}
        if "mean" not in record:
            figures |= _paired_estimate(record, [run for run in evaluations if run.candidate == index])
        elif record["mean"] is None:
            figures |= {**_UNKNOWN, "predicted": None}
        estimate = Estimate(**{f.name: figures[f.name] for f in fields(Estimate) if f.name in figures})
        workflow = Workflow.from_dict(record["workflow"]) if record.get("workflow") else None
        contenders.append(Contender(record["id"], record["name"], record["llm"], workflow, estimate))
    roles = ("candidate", "baseline") if result["kind"] == "compare" else ()
    return result, Contest(contenders, evaluations, result.get("best"), result["cost_unit"], roles)


def score_interval(mean: float, variance: float, count: int) -> tuple[float, float]:
    """90%, for the mean of independent scores, with the imagined extremes of Agresti and Coull."""
    imagined = _DEVIATIONS**2 / 2
    total = count + 2 * imagined
    centre = (count * mean + imagined) / total
    reach = _DEVIATIONS * math.sqrt(((count * (variance + mean**2) + imagined) / total - centre**2) / total)
    return min(max(centre - reach, 0.0), mean), max(min(centre + reach, 1.0), mean)


def _paired_estimate(side: Mapping[str, Any], runs: Sequence[Evaluated]) -> Mapping[str, float]:
    """A comparison draws its tasks at random, so a plain mean over its pairs is fair."""
    by_task = defaultdict(list)
    for run in runs:
        if run.score is not None:
            by_task[run.task].append(run.score)
    scores = [fmean(repeats) for repeats in by_task.values()]
    if (mean := side["measured_mean"]) is None:
        return _UNKNOWN
    low, high = score_interval(mean, pvariance(scores), min(len(scores), side["measurements"]))
    return {"mean": mean, "low": low, "high": high}
