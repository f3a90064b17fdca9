"""Calibration and label-efficiency plots. They use no pyplot, so the host's backend is left alone."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from flowodds_training.evaluation.holdout import HeldOut
from flowodds_training.evaluation.metrics import calibration_bins
from flowodds_training.evaluation.summary import Table

_MIN_PAIRS_PER_BIN = 10


def plot_calibration(held_out: HeldOut, file: Path) -> bool:
    """False if no outcome is per task, which leaves nothing to draw."""
    examples = held_out.examples
    primary = np.array([run.primary for run in examples.runs])[examples.pair_run]
    graded = held_out.tested & primary & ~examples.pair_whole
    if not graded.any():
        return False
    figure = Figure(figsize=(4.6, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for name, predictions in held_out.predictions.items():
        if predictions.odds is not None:
            odds, labels = predictions.odds[graded], examples.pair_label[graded]
            bins = calibration_bins(odds)
            filled = np.flatnonzero(np.bincount(bins) >= _MIN_PAIRS_PER_BIN)
            points = [[values[bins == number].mean() for number in filled] for values in (odds, labels)]
            axes.plot(*points, "o-", label=name)
    axes.set(xlabel="predicted odds", ylabel="recorded success", title="Calibration on held-out pairs")
    axes.legend()
    figure.savefig(file, dpi=110)
    return True


def plot_label_efficiency(results: Mapping[float, list[Table]], figure_name: str, file: Path) -> None:
    """One panel per group of runs, and one line per predictor."""
    shares = sorted(results)
    tables = [table for table in results[shares[0]] if figure_name in next(iter(table.figures.values()))]
    figure = Figure(figsize=(4 * max(len(tables), 1), 3.6), layout="constrained")
    for number, table in enumerate(tables, 1):
        axes = figure.add_subplot(1, len(tables), number)
        same = [next(other for other in results[share] if other.title == table.title) for share in shares]
        for name in (name for name, figures in table.figures.items() if figure_name in figures):
            estimates = [other.figures[name][figure_name] for other in same]
            [line] = axes.plot(shares, [estimate.value for estimate in estimates], "o-", label=name)
            if all(estimate.low is not None for estimate in estimates):
                low, high = np.array([estimate[1:] for estimate in estimates], float).T
                axes.fill_between(shares, low, high, color=line.get_color(), alpha=0.08)
        axes.set_title(table.title, parse_math=False)
        axes.set(xlabel="share of the training labels", ylabel=f"held-out {figure_name}")
        if number == 1:
            axes.legend(fontsize="small")
    figure.savefig(file, dpi=110)
