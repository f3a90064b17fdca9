"""Who would win now, and how much one more outcome of each candidate could change that."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from flowodds.racing.model.outlook import Outlook

# Winners go by the mean that they reach nine times in ten, so that a late, lucky streak does not win.
WINNER_MARGIN = 1.28
# The share of a candidate's uncertainty that the rest of the race can be expected to resolve.
REACH = 0.6
# A leader's outcomes serve as the yardstick for every rival.
LEADER_BONUS = 2.3
# What the prior is worth in outcomes. Each further one teaches less.
HEAD_START = 3
# The pace starts with this share of the field, or with as many as can have this many outcomes each.
STARTERS, FEWEST_OUTCOMES = 0.8, 3


class Question(NamedTuple):
    """The best `top`, or with `costs` for every candidate, the cheapest within `tolerance` of the best."""

    top: int
    tolerance: float = 0.0
    costs: np.ndarray | None = None


def cheapest(floors: np.ndarray, costs: np.ndarray, tolerance: float) -> int:
    """The place of the cheapest within the tolerance. Of equally cheap ones, it is the best."""
    near = floors >= floors.max() - tolerance
    return int(np.where(near & (costs == costs[near].min()), floors, -np.inf).argmax())


def gains(
    outlook: Outlook,
    view: int,
    field: np.ndarray,
    question: Question,
    runs: np.ndarray,
    waiting: np.ndarray,
    lots: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each one's expected gain, per outcome, from crossing the line between winners and losers.

    Also returns the winners' places in `field`. `waiting` counts trials under way, and `lots` break ties.
    """
    centres = outlook.means[view, field]
    means = centres + 1e-7 * lots
    experience = runs + waiting + HEAD_START
    # Trials under way will settle part of the doubt, whatever their outcomes.
    reach = REACH * (runs + HEAD_START) / experience
    if question.costs is None or len(field) == 1:
        order = np.argsort(-means)
        count = max(1, min(question.top, len(field) - 1))
        leaders = yardsticks = order[:count]
        gaps = means - means[leaders[-1]]
        gaps[leaders] = means[order[min(count, len(field) - 1)]] - means[leaders]
    else:
        floors = means - WINNER_MARGIN * outlook.deviations(view, field)
        pick = cheapest(floors, question.costs[field], question.tolerance)
        best = int(floors.argmax())
        leaders, yardsticks = np.array([pick]), np.unique([pick, best])
        gaps = _gaps_to_pick(means, question.costs[field], question.tolerance, pick, best)
    reach[leaders] *= -1
    # A softplus is close to the expected positive part of a normal variable.
    blur = np.abs(reach) * np.sqrt(outlook.quirks[field] + 1e-7) / 1.702
    moves = (gaps / blur)[:, None] + (reach / blur)[:, None] * (outlook.curves[field] - centres[:, None])
    softplus = np.maximum(moves, np.log1p(np.exp(np.minimum(np.maximum(moves, -300), 30))))
    values = (outlook.abilities[view, field] * softplus).sum(axis=1) * blur * (1 + 1e-3 * lots) / experience
    values[yardsticks] *= LEADER_BONUS
    return values, leaders


def _gaps_to_pick(means: np.ndarray, costs: np.ndarray, tolerance: float, pick: int, best: int) -> np.ndarray:
    """A cheaper one must come within the tolerance of the best, and a dearer one leave the pick behind."""
    cheaper = costs < costs[pick]
    leads = means - means[pick] - np.where(costs == costs[pick], 0, tolerance)
    gaps = np.where(cheaper, means - means[best] + tolerance, leads)
    threats = np.where(cheaper & (pick != best), -np.inf, gaps)
    threats[pick] = -1
    gaps[pick] = threats.max()
    return -np.abs(gaps)


def pace(rivals: int, winners: int, done: int, total: float) -> float:
    """How many outcomes a survivor would have by now if the field shrank steadily over the budget.

    Holding candidates near this pace keeps an early, lucky leader from using up the budget.
    """
    starters, finalists = min(STARTERS * rivals, total / FEWEST_OUTCOMES), winners + 1
    if starters <= finalists:
        return math.inf
    survivors = starters * (finalists / starters) ** (done / total)
    return 2 + total / math.log(starters / finalists) * (1 / survivors - 1 / starters)
