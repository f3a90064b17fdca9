"""What a race hands to its caller, and the exceptions that cross that boundary."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from flowodds.errors import FlowoddsError

StopReason = Literal["budget", "confident", "exhausted", "outage", "running"]
GateVerdict = Literal["pass", "fail", "undecided"]
Preference = Literal["best", "cheapest"]
Status = Literal["racing", "broken", "set aside"]


class CandidateCrash(Exception):
    """Raise this from `evaluate` when the candidate itself failed or timed out. It scores 0."""


class OutageError(FlowoddsError, RuntimeError):
    """Every evaluation failed, so there is no winner. `result` holds what was spent."""

    def __init__(self, message: str, result: RaceResult | None = None) -> None:
        super().__init__(message)
        self.result = result


@dataclass(frozen=True, eq=False, slots=True)
class Trial:
    """One evaluation to run. `reserved` is held from the budget until the race hears back."""

    candidate: Any
    task: Any
    candidate_index: int
    task_index: int
    repeat: int
    reserved: float


@dataclass(frozen=True, slots=True)
class Estimate:
    """A candidate's mean score over all the tasks, with a 90% interval from `low` to `high`.

    With no `measurements` of its own, `mean` is a prediction. `measured_mean` is the plain average of
    the outcomes: it is biased, since the race chooses hard tasks, so do not compare candidates by it.
    A "broken" candidate has a certain error; one "set aside" kept causing outages. `cost` and `seconds`
    are means per task, or None if no outcome stated them.
    """

    index: int
    mean: float
    low: float
    high: float
    measurements: int
    measured_mean: float | None
    predicted: float | None
    outages: int
    status: Status
    cost: float | None = None
    seconds: float | None = None


@dataclass(frozen=True, slots=True)
class RaceResult:
    """Where a race stands.

    Attributes:
        best: the winner's index. It has been measured, unless nothing has. None if no candidate can win.
            A near tie goes to the better measured candidate, so another may have a slightly higher mean.
        top: the indexes of the best `top` candidates, best first.
        estimates: one per candidate, in the caller's order.
        spent: the budget used, outages and earlier sittings of a journaled race included.
        evaluations: the number of evaluations paid for.
        confidence: how surely the outcomes show that no other candidate beats one in `top` by over the
            tolerance. Without `confidence=` a race gathers little such proof, so it is often 0.
        trust: the weight that predictions have earned: 1 at the start, 0 if useless, negative if reversed.
            None without predictions.
        cause: the last failure, when `reason` is "outage".
        frontier: cheapest first, the candidates that no other beats on both score and cost. Only those
            that have a cost and may win are in it.
    """

    best: int | None
    top: tuple[int, ...]
    estimates: tuple[Estimate, ...] = field(repr=False)
    spent: float
    evaluations: int
    reason: StopReason
    confidence: float
    trust: float | None
    cause: BaseException | None = None
    frontier: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Verdict:
    """The answer to "does the challenger beat the incumbent?".

    `wins` is the better bet even when the budget ran out first; `reason` is "confident" once it is shown.
    If outages set one of the two aside, the other wins and `reason` is "exhausted".
    Neither rests on predictions about the two. A narrow winner may not yet be the race's `best`.
    """

    wins: bool
    probability: float
    challenger: Estimate
    incumbent: Estimate
    spent: float
    reason: StopReason


class Side(NamedTuple):
    """Plain means over a comparison's pairs, or None where no outcome stated one."""

    mean: float | None
    cost: float | None
    seconds: float | None


@dataclass(frozen=True, slots=True)
class Gate:
    """The answer to "is this change safe?". All of it is measured.

    Attributes:
        verdict: "pass" once `low > -margin`, and otherwise "fail" once `high < 0`.
        difference: the candidate's mean score less the baseline's, over `pairs`. NaN if there are none.
        low, high: bounds on that difference over all the tasks. Each holds at `confidence`.
        reused: how many recorded outcomes stood in for evaluations.
        needed: how many more evaluations would give a verdict if the outcomes go on as they have, or None
            if they point to neither.
    """

    verdict: GateVerdict
    difference: float
    low: float
    high: float
    spent: float
    evaluations: int
    pairs: int
    reused: int
    outages: int
    needed: int | None
    reason: StopReason
    margin: float
    confidence: float
    candidate: Side
    baseline: Side
    cause: BaseException | None = None

    def __str__(self) -> str:
        if not self.pairs:
            return f"{self.verdict}: no task has a score for both, after {self.evaluations:,} evaluations."
        text = (
            f"{self.verdict}: the candidate scores {100 * self.difference:+.1f} points against the baseline "
            f"({100 * self.low:+.1f} to {100 * self.high:+.1f}, with a margin of {100 * self.margin:g}), "
            f"on {self.pairs:,} pairs and {self.evaluations:,} evaluations."
        )
        if self.outages:
            text += f" {self.outages:,} of those were outages, which widen the bounds."
        if self.reason == "outage":
            return f"{text} Outages stopped it: {self.cause!r}"
        return f"{text} About {self.needed:,} more would probably settle it." if self.needed else text
