"""Score against cost, with the efficient frontier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flowodds.report.scales import Scale, for_costs, for_scores

# A label keeps this far from the others, in percent of the plot's width and height.
_LABEL_ROOM = (6, 6)
_FEW = 4


class Point(NamedTuple):
    """`mark` is a short label, such as a rank. A predicted point has no interval."""

    cost: float
    score: float
    title: str
    mark: str
    interval: tuple[float, float] | None = None
    is_rough: bool = False


class Scatter(NamedTuple):
    """`frontier` is cheapest first, and `marked` are the points that get a label."""

    x: Scale
    y: Scale
    frontier: Sequence[Point]
    others: Sequence[Point]
    marked: Sequence[Point]
    winner: Point | None


def scatter(frontier: Sequence[Point], others: Sequence[Point], winner: Point | None = None) -> Scatter:
    every = [*frontier, *others]
    ends = [end for point in frontier for end in point.interval or ()]
    x, y = for_costs(point.cost for point in every), for_scores([*(point.score for point in every), *ends])
    marked: list[Point] = []
    for point in [*filter(None, [winner]), *reversed(frontier), *(others if len(others) <= _FEW else ())]:
        gaps = ((x.span(other.cost, point.cost), y.span(other.score, point.score)) for other in marked)
        if all(abs(across) > _LABEL_ROOM[0] or abs(up) > _LABEL_ROOM[1] for across, up in gaps):
            marked.append(point)
    return Scatter(x, y, frontier, others, marked, winner)
