"""The page for a predicted ranking: the table, the frontier, and the leading workflows."""

from __future__ import annotations

import numpy as np

from flowodds.batch.ranking import Ranking, calls_text, notes_text
from flowodds.report.diagram import lay_out
from flowodds.report.rendering import clip, render
from flowodds.report.scales import for_scores
from flowodds.report.scatter import Point, Scatter, scatter

_DEFAULT_ROWS = 100
_MAX_POINTS = 1500
_CELLS_PER_SIDE = 100


def render_ranking(ranking: Ranking, *, top: int | None = None, refused: int = 0) -> str:
    """`top` limits the table, by default to 100 rows. `refused` counts inputs that are missing from it."""
    rows = list(ranking.rows(top or _DEFAULT_ROWS))
    ranks = _frontier_ranks(ranking)
    frontier = [ranking.row(rank) for rank in ranks]
    ends = (row["score"] + side * row["uncertainty"] for row in rows + frontier for side in (-1, 1))
    return render(
        "ranking.html",
        ranking=ranking,
        refused=refused,
        rows=rows,
        scale=for_scores(min(max(end, 0), 1) for end in ends),
        frontier=frontier,
        chart=_chart(ranking, ranks) if ranks else None,
        leaders=[(row, lay_out(workflow)) for row, workflow in zip(rows, ranking.leaders(), strict=False)],
        calls_text=calls_text,
        notes_text=notes_text,
    )


def _frontier_ranks(ranking: Ranking) -> list[int]:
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


def _chart(ranking: Ranking, frontier: list[int]) -> Scatter:
    """Workflows that score 0 have an error, and are left out."""

    def point(rank: int) -> Point:
        row = ranking.row(rank)
        title = f"{rank}. {clip(row['id'], 80)}: {row['score']:.3f}, {calls_text(row)} calls"
        return Point(row["max_llm_calls"], row["score"], title, f"#{rank}")

    scores = np.asarray(ranking.scores)[ranking.order]
    scores = scores[scores > 0]
    calls = np.log1p(np.asarray(ranking.most_calls)[ranking.order[: len(scores)]])
    # One point per cell keeps the page small, however many workflows there are.
    across, up = ((_CELLS_PER_SIDE * (v - v.min()) / (np.ptp(v) or 1)).astype(int) for v in (calls, scores))
    shown = np.sort(np.unique(across * (_CELLS_PER_SIDE + 1) + up, return_index=True)[1])[:_MAX_POINTS] + 1
    return scatter(
        list(map(point, frontier)), [point(rank) for rank in shown.tolist() if rank not in frontier]
    )
