"""The figures behind the sections that every measured page shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from flowodds.racing.expenses import frontier
from flowodds.report.contest import Contender, Contest
from flowodds.report.parts import Effect, find_effects
from flowodds.report.rendering import amount, clip
from flowodds.report.scales import Scale, for_scores
from flowodds.report.scatter import Point, Scatter, scatter
from flowodds.storage.results import Evaluated

_SPENDERS_SHOWN = 8
_EFFECTS_SHOWN = 6
_TASKS_SHOWN = 30
_KINDS = ("llm", "prompt", "workflow", "step", "sentence")
# Scores closer than this are the same for a reader.
_LEAST_GAP = 0.005
# Anything quicker called no LLM, and its timing is noise.
_LEAST_LATENCY = 0.001


class Tradeoff(NamedTuple):
    """Score against cost, or against latency where no cost is known."""

    of: str
    unit: str | None
    chart: Scatter
    frontier: list[Contender]


class Share(NamedTuple):
    """What was spent on one contender, or on several together."""

    contender: Contender | None
    contenders: int
    evaluations: int
    cost: float | None


class Parts(NamedTuple):
    """For each kind of part, the effects that are shown and how many were examined."""

    kinds: list[tuple[str, list[Effect], int]]
    scale: Scale


class Duel(NamedTuple):
    """On how many shared tasks the first leader did better than `rival`, worse, and the same."""

    rival: Contender
    better: int
    worse: int
    same: int


class Split(NamedTuple):
    """A task, with each leader's mean score and its runs, or None if it did not meet it."""

    task: Evaluated
    results: list[tuple[float, list[Evaluated]] | None]


class Differences(NamedTuple):
    leaders: Sequence[Contender]
    duels: list[Duel]
    splits: list[Split]
    total: int


def standings_scale(contenders: Sequence[Contender]) -> Scale:
    shown = [
        one.estimate for one in contenders if one.estimate.measurements or one.estimate.predicted is not None
    ]
    return for_scores(end for estimate in shown for end in (estimate.low, estimate.high))


def tradeoff(contest: Contest) -> Tradeoff | None:
    """Only the measured take part: a prediction must not push a measurement off the frontier."""
    for of, unit, least in (("cost", contest.cost_unit, 0), ("seconds", "s", _LEAST_LATENCY)):
        priced = [replace(one.estimate, cost=getattr(one.estimate, of)) for one in contest.measured]
        if not any((estimate.cost or 0) > least for estimate in priced) or not (best := frontier(priced)):
            continue
        points = {
            estimate.index: Point(
                estimate.cost,
                estimate.mean,
                f"{clip(one.id, 80)}: {contest.score_text(one)}, {amount(estimate.cost, unit)} a task",
                contest.mark(one),
                (estimate.low, estimate.high),
                contest.is_rough(one),
            )
            for one, estimate in zip(contest.measured, priced, strict=True)
            if estimate.cost is not None
        }
        winner = None if contest.best is None else points.get(contest.best)
        chart = scatter([points.pop(index) for index in best], list(points.values()), winner)
        return Tradeoff(of, unit, chart, [contest.contenders[index] for index in best])
    return None


def shares(contest: Contest) -> list[Share]:
    """Most first. Outages were paid for, and earlier results were not."""
    paid = [run for run in contest.evaluations if not run.known]
    order = [index for index, _ in Counter(run.candidate for run in paid).most_common()]
    groups = [[index] for index in order]
    if len(order) > _SPENDERS_SHOWN + 1:
        groups[_SPENDERS_SHOWN:] = [order[_SPENDERS_SHOWN:]]
    found = []
    for group in map(set, groups):
        runs = [run for run in paid if run.candidate in group]
        costs = [run.cost for run in runs if run.cost is not None]
        contender = contest.contenders[min(group)] if len(group) == 1 else None
        found.append(Share(contender, len(group), len(runs), sum(costs) if costs else None))
    return found


def parts(contest: Contest) -> Parts | None:
    """Of each kind, those whose intervals lie furthest from zero."""
    if (effects := find_effects(contest)) is None:
        return None
    kinds = []
    for kind in _KINDS:
        own = sorted(
            (e for e in effects if e.kind == kind), key=lambda e: -abs(e.mean) / (e.high - e.low or 1)
        )
        if own:
            kinds.append((kind, sorted(own[:_EFFECTS_SHOWN], key=lambda e: -e.mean), len(own)))
    ends = [end for _, shown, _ in kinds for effect in shown for end in (effect.low, effect.high)]
    return Parts(kinds, for_scores([0, *ends]))


def differences(contest: Contest, leaders: Sequence[Contender]) -> Differences | None:
    """The tasks on which they differ. Those where the first did worse come first: they are what to mend."""
    if len(leaders) < 2:
        return None
    first, *others = scores = [contest.scores[one.estimate.index] for one in leaders]
    runs = [contest.runs[one.estimate.index] for one in leaders]
    duels = []
    for rival, theirs in zip(leaders[1:], others, strict=True):
        gaps = [score - theirs[task] for task, score in first.items() if task in theirs]
        better, worse = sum(gap >= _LEAST_GAP for gap in gaps), sum(gap <= -_LEAST_GAP for gap in gaps)
        duels.append(Duel(rival, better, worse, len(gaps) - better - worse))
    leads = {}
    for task, score in first.items():
        theirs_there = [theirs[task] for theirs in others if task in theirs]
        if any(abs(score - other) >= _LEAST_GAP for other in theirs_there):
            leads[task] = score - fmean(theirs_there)
    order = sorted(leads, key=leads.__getitem__)
    if len(order) > _TASKS_SHOWN:
        order[_TASKS_SHOWN // 2 : -_TASKS_SHOWN // 2] = []
    splits = [
        Split(
            runs[0][task][0],
            [(s[task], r[task]) if task in s else None for s, r in zip(scores, runs, strict=True)],
        )
        for task in order
    ]
    return Differences(leaders, duels, splits, len(leads))
