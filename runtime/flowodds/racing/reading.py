"""Turns whatever an evaluation returned or raised into a score, or into the cause of an outage."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from flowodds.errors import InputError
from flowodds.outcome import Outcome
from flowodds.racing.records import CandidateCrash

# A sum of float32 weights can pass 1 by a few parts in ten million.
SCORE_ROUNDING = 1e-6


class NotAScore(InputError):
    """`evaluate` answered, but not with a score. Unlike other outages, waiting will not mend it."""


class Reading(NamedTuple):
    """Without a `score` there is a `cause`. `mistake` is what the caller should be warned of."""

    score: float | None
    cost: float | None = None
    seconds: float | None = None
    cause: BaseException | None = None
    mistake: str | None = None


def read(value: Any) -> Reading:
    if isinstance(value, CandidateCrash):
        return Reading(0.0)
    if isinstance(value, BaseException):
        return Reading(None, cause=value)
    if isinstance(value, Mapping) and "score" in value:  # The commands also take an "answer" from it.
        value = Outcome(value["score"], value.get("cost"), value.get("seconds"))
    if not isinstance(value, Outcome):
        return _read_score(value)
    reading = _read_score(value.score)._replace(cost=_amount(value.cost), seconds=_amount(value.seconds))
    for name in ("cost", "seconds"):
        # The score was paid for, and is kept.
        if (given := getattr(value, name)) is not None and getattr(reading, name) is None:
            mistake = f"an Outcome's {name} must be a number of 0 or more; {given!r:.60} is ignored"
            reading = reading._replace(mistake=reading.mistake or mistake)
    return reading


def _read_score(value: Any) -> Reading:
    number = _number(value)
    if number is not None and -SCORE_ROUNDING <= number <= 1 + SCORE_ROUNDING:
        return Reading(min(max(number, 0.0), 1.0))
    complaint = f"an evaluation gave {value!r:.60}, not a score between 0 and 1"
    if value is None or (number is not None and math.isnan(number)):
        return Reading(None, cause=InputError(complaint))  # The usual ways to report an outage on purpose.
    remedy = "return a number or an Outcome" if number is None else "rescale the metric to that range"
    return Reading(
        None, cause=NotAScore(complaint), mistake=f"{complaint}, and counts as an outage: {remedy}"
    )


def _amount(value: Any) -> float | None:
    number = _number(value)
    return number if number is not None and 0 <= number < math.inf else None


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
