"""Turn held-out predictions into tables of figures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from flowodds.dataset import Run
from flowodds.escaping import terminal_text
from flowodds_training.evaluation import metrics
from flowodds_training.evaluation.holdout import HeldOut, Predictions, common_tasks
from flowodds_training.evaluation.metrics import Estimate
from flowodds_training.examples import Examples, Indices

MIN_WORKFLOWS = 9
_MIN_RUNS_TO_RESAMPLE = 5
_MAX_CLUSTERS = 200
_Z_90 = 1.645


@dataclass
class Table:
    """The figures for one group of runs, by predictor and then by name. `spearman_by_run` allows pairing."""

    title: str
    ranked_runs: int
    pairs: int
    figures: dict[str, dict[str, Estimate]] = field(default_factory=dict)
    spearman_by_run: dict[str, dict[str, float]] = field(default_factory=dict)
    ceiling: Estimate | None = None


def by_source(run: Run) -> str:
    """Runs whose benchmark went unrecorded may have been filtered, so they are reported apart."""
    return f"{run.source}, unknown benchmark" if run.benchmark == "unknown" else run.source


def by_benchmark(run: Run) -> str:
    return f"{run.source} {run.benchmark or ''}".strip()


def summarise(
    held_out: HeldOut, group: Callable[[Run], str] = by_source, folds: Collection[str] | None = None
) -> list[Table]:
    examples = held_out.examples
    keep = held_out.tested & np.array([run.primary for run in examples.runs])[examples.pair_run]
    if folds is not None:
        keep &= np.isin(held_out.row_fold, list(folds))[examples.pair_row]
    titles = np.array([group(run) for run in examples.runs], object)[examples.pair_run]
    suffix = "" if folds is None else f", folds {', '.join(folds)}"
    return [_table(held_out, keep & (titles == title), title + suffix) for title in sorted(set(titles[keep]))]


def ranked_runs(held_out: HeldOut, test: Examples) -> Iterator[tuple[Run, Indices]]:
    """Leaves out an ADAS run's seed workflows, small runs, and runs whose scores are all equal."""
    is_seed = np.array([workflow.extra.get("generation") == "initial" for workflow in test.workflows])
    for run, rows in test.rows_by_run():
        rows = rows[~is_seed[test.row_workflow[rows]]]
        if len(rows) >= MIN_WORKFLOWS and np.ptp(held_out.measured[rows].round(6)) > 0:
            yield test.runs[run], rows


def _table(held_out: HeldOut, keep: np.ndarray, title: str) -> Table:
    examples, test = held_out.examples, held_out.examples.subset(keep)
    runs = list(ranked_runs(held_out, test))
    graded = keep & ~examples.pair_whole
    table = Table(title, len(runs), int(graded.sum()))
    # Outcomes within a run are not independent, so runs are resampled where there are enough of them.
    clusters = examples.pair_run[graded]
    if len(set(clusters)) < _MIN_RUNS_TO_RESAMPLE:
        clusters = examples.pair_row[graded] % _MAX_CLUSTERS
    for name, predictions in held_out.predictions.items():
        by_run = _ranking_figures(held_out, predictions, runs, keep)
        table.figures[name] = figures = {figure: metrics.mean_of(values) for figure, values in by_run.items()}
        table.spearman_by_run[name] = dict(
            zip((run.id for run, _ in runs), by_run.get("Spearman", []), strict=True)
        )
        if predictions.odds is not None and graded.any():
            arguments = predictions.odds[graded], examples.pair_label[graded], clusters
            figures["accuracy"] = metrics.accuracy(*arguments)
            figures["AUC"] = metrics.auc(*arguments)
            figures["calibration error"] = metrics.calibration_error(*arguments)
    grids = [common_tasks(test, rows)[1] for _, rows in runs if not test.row_whole[rows].any()]
    if ceilings := [metrics.noise_ceiling(grid) for grid in grids if grid.shape[1] > 1]:
        table.ceiling = metrics.mean_of(ceilings)
    return table


def _ranking_figures(
    held_out: HeldOut, predictions: Predictions, runs: list[tuple[Run, Indices]], keep: np.ndarray
) -> dict[str, list[float]]:
    test, random = held_out.examples.subset(keep), np.random.default_rng(0)
    figures: dict[str, list[float]] = defaultdict(list)
    solved = test.row_mean(test.pair_label >= 0.5)
    if predictions.odds is not None:
        mean_odds, called_solved = (
            test.row_mean(predictions.odds[keep]),
            test.row_mean(predictions.odds[keep] > 0.5),
        )
    for _, rows in runs:
        predicted, measured = predictions.scores[rows], held_out.measured[rows]
        figures["Spearman"].append(metrics.spearman(predicted, measured))
        figures["top-quarter gain"].append(metrics.top_quarter_gain(predicted, measured))
        if predictions.odds is not None and not test.row_whole[rows].any():
            figures["utility"].append(metrics.utility(called_solved[rows], solved[rows]))
            figures["fair utility"].append(metrics.utility(mean_odds[rows], solved[rows], random))
        if predictions.uncertainty is not None:
            errors = measured - predicted
            covered = np.abs(errors - np.median(errors)) <= _Z_90 * predictions.uncertainty[rows]
            figures["90% coverage"].append(covered.mean())
    return figures


def render(table: Table) -> str:
    """A row per figure and a column per predictor."""
    names = dict.fromkeys(figure for figures in table.figures.values() for figure in figures)
    cells = [["", *table.figures]]
    cells += [[name, *(show(figures.get(name)) for figures in table.figures.values())] for name in names]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [f"{terminal_text(table.title)}: {table.ranked_runs} runs ranked, {table.pairs:,} graded pairs"]
    lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    if table.ceiling:
        lines.append(f"  noise ceiling on Spearman: {show(table.ceiling)}")
    if not table.ranked_runs:
        lines.append(f"  Ranking needs a run with {MIN_WORKFLOWS} held-out workflows whose scores differ.")
    return "\n".join(lines)


def show(estimate: Estimate | None) -> str:
    if estimate is None or np.isnan(estimate.value):
        return "-"
    interval = "" if estimate.low is None else f" [{estimate.low:z.3f}, {estimate.high:z.3f}]"
    return f"{estimate.value:z.3f}{interval}"
