"""Checks of what callers pass to a race."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from flowodds.errors import InputError


def require_amount(value: Any, what: str) -> float:
    try:
        if not isinstance(value, str | bytes) and float(value) >= 0:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{what} must be a number of 0 or more, not {value!r}")


def require_timeout(timeout: float | None) -> float | None:
    if timeout is not None and not require_amount(timeout, "the timeout"):
        raise InputError("the timeout must be above 0 seconds, or None for no limit")
    return timeout


def require_confidence(confidence: float) -> float:
    if not 0.5 < require_amount(confidence, "the confidence") < 1:
        raise InputError(f"the confidence must be above 0.5 and below 1, not {confidence!r}")
    return confidence


def require_margin(margin: float) -> None:
    if not isinstance(margin, numbers.Real) or not -1 <= margin <= 1:
        raise InputError(f"the margin is a share, such as 0.02 for two points, and not {margin!r}")


def require_pricing(cost: Callable[[Any, Any], float] | None) -> Callable[[Any, Any], float] | None:
    if cost is not None and not callable(cost):
        raise InputError(f"cost must be a function of a workflow and a task, not {cost!r:.60}")
    return cost


def require_preference(prefer: str, top: int) -> str:
    if prefer not in ("best", "cheapest"):
        raise InputError(f'prefer must be "best" or "cheapest", not {prefer!r}')
    if prefer == "cheapest" and top > 1:
        raise InputError('prefer="cheapest" finds one winner, so top must be 1; result.frontier lists others')
    return prefer


def require_list(items: Iterable[Any], what: str) -> list[Any]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise InputError(f"{what} must be a list, not one {type(items).__name__}")
    return list(items)


def require_positive(value: int, what: str) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{what} must be a whole number of 1 or more, not {value!r}")
    return int(value)


def require_index(index: int, items: Sequence[Any], what: str) -> int:
    if not isinstance(index, int | np.integer) or not 0 <= index < len(items):
        raise InputError(f"a {what} is named by its index, from 0 to {len(items) - 1}, not by {index!r:.60}")
    return operator.index(index)
