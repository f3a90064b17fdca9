"""Predicted score against LLM calls, with the efficient frontier."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from flowodds.batch.ranking import Ranking, calls_text
from flowodds.report.markup import text

_WIDTH, _HEIGHT = 860, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 836, 22, 330
_MAX_LINEAR_CALLS = 24
_MAX_POINTS = 1500
_CELL_PIXELS = 4


def frontier_ranks(ranking: Ranking) -> list[int]:
    """Ranks of the workflows that no other matches in score with fewer calls, cheapest first."""
    scores = np.asarray(ranking.scores)[ranking.order]
    calls = np.asarray(ranking.most_calls)[ranking.order]
    # Positions are ranks, so the first of each call count is the best that makes so many calls.
    _, best_per_count = np.unique(calls, return_index=True)
    ranks, best = [], 0.0
    for position in best_per_count.tolist():
        if scores[position] > best:
            ranks.append(position + 1)
            best = scores[position]
    return ranks


class _Axes:
    def __init__(self, scores: np.ndarray, most_calls: int) -> None:
        spread = max(float(scores.max() - scores.min()), 0.02)
        self._step = next(step for step in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2) if spread / step <= 7)
        self._low = max(math.floor(scores.min() / self._step - 0.1), 0)
        self._high = max(math.ceil(min(scores.max() / self._step + 0.1, 1 / self._step)), self._low + 1)
        self._most_calls = most_calls
        self.is_logarithmic = most_calls > _MAX_LINEAR_CALLS

    def x(self, calls: np.ndarray | int) -> np.ndarray:
        scale = np.log1p if self.is_logarithmic else np.asarray
        return _LEFT + (_RIGHT - _LEFT) * scale(calls) / scale(self._most_calls * 1.04 + 0.3)

    def y(self, score: np.ndarray | float) -> np.ndarray:
        return _BOTTOM - (_BOTTOM - _TOP) * (np.asarray(score) / self._step - self._low) / (
            self._high - self._low
        )

    def grid(self) -> Iterator[str]:
        for score in (step * self._step for step in range(self._low, self._high + 1)):
            y = self.y(score)
            yield f'<line class="grid" x1="{_LEFT}" x2="{_RIGHT}" y1="{y:.1f}" y2="{y:.1f}"/>'
            yield f'<text x="{_LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{score:.3g}</text>'
        ticks = [d * 10**p for p in range(9) for d in (1, 2, 5)] if self.is_logarithmic else range(1, 25)
        for calls in (calls for calls in (0, *ticks) if calls <= self._most_calls):
            yield f'<text x="{self.x(calls):.1f}" y="{_BOTTOM + 18}" text-anchor="middle">{calls}</text>'
        label = "Most LLM calls per task" + (" (logarithmic)" if self.is_logarithmic else "")
        yield f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 8}" text-anchor="middle">{label}</text>'
        turn = f"translate(14 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
        yield f'<text transform="{turn}" text-anchor="middle">Predicted score</text>'


def render_frontier(ranking: Ranking, frontier: list[int]) -> str:
    """Workflows that score 0 have an error, and are left out. `frontier` must not be empty."""
    scores = np.asarray(ranking.scores)[ranking.order]
    scores = scores[scores > 0]
    calls = np.asarray(ranking.most_calls)[ranking.order[: len(scores)]]
    axes = _Axes(scores, int(calls.max()))
    x, y = axes.x(calls), axes.y(scores)

    def point(position: int, kind: str, radius: int) -> str:
        row = ranking.row(position + 1)
        label = f"{row['rank']}. {text(row['id'], 80)}: {row['score']:.3f}, {calls_text(row)} calls"
        place = f'cx="{x[position]:.1f}" cy="{y[position]:.1f}" r="{radius}"'
        return f'<circle class="{kind}" {place}><title>{label}</title></circle>'

    # One point per cell keeps the page small, however many workflows there are.
    cells = (x // _CELL_PIXELS).astype(int) * _HEIGHT + (y // _CELL_PIXELS).astype(int)
    shown = np.sort(np.unique(cells, return_index=True)[1])[:_MAX_POINTS].tolist()
    best = [rank - 1 for rank in frontier]
    steps = f"M{x[best[0]]:.1f} {y[best[0]]:.1f}" + "".join(f"H{x[at]:.1f}V{y[at]:.1f}" for at in best[1:])
    parts = [
        *axes.grid(),
        f'<path class="steps" d="{steps}H{_RIGHT}"/>',
        *(point(at, "other", 4) for at in shown if at not in best),
        *(point(at, "best", 6) for at in best),
        *(f'<text class="rank" x="{x[at] - 7:.1f}" y="{y[at] - 9:.1f}">#{at + 1}</text>' for at in best),
    ]
    return (
        f'<svg class="chart" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="Predicted score against LLM calls">{"".join(parts)}</svg>'
    )
