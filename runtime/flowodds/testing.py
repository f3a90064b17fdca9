"""A regression gate for test suites."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

from flowodds.racing import Gate, compare
from flowodds.racing.api import Evaluate


def assert_no_regression(
    candidate: Any,
    baseline: Any,
    tasks: Iterable[Any],
    evaluate: Evaluate,
    *,
    budget: float,
    allow_undecided: bool = False,
    **options: Any,
) -> Gate:
    """Fail the test unless `compare`, which is given the `options`, passes the candidate.

    With `allow_undecided`, running out of budget only warns. Being stopped by outages still fails.
    """
    __tracebackhide__ = True  # pytest then points at the test
    gate = compare(candidate, baseline, tasks, evaluate, budget=budget, **options)
    if gate.verdict == "undecided" and allow_undecided and gate.pairs and gate.reason != "outage":
        warnings.warn(str(gate), RuntimeWarning, stacklevel=2)
    elif gate.verdict != "pass":
        raise AssertionError(str(gate))
    return gate
