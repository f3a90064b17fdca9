"""What one evaluation gave, and what it took."""

from __future__ import annotations

from typing import NamedTuple


class Outcome(NamedTuple):
    """What `evaluate` may return in place of a bare score.

    Attributes:
        score: in [0, 1].
        cost: in any one unit, such as dollars. It is charged to the budget only in a race with `cost=`.
        seconds: how long the candidate took.
    """

    score: float
    cost: float | None = None
    seconds: float | None = None
