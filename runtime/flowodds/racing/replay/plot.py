"""Draws regret against budget."""

from __future__ import annotations

import os
from typing import Any

from flowodds.errors import InputError, MissingExtraError
from flowodds.racing.replay.experiment import ALONE, GUIDED, PREDICTOR
from flowodds.racing.replay.report import Report, percent

STYLES: dict[str, dict[str, Any]] = {
    PREDICTOR: {"color": "#999999", "linestyle": "--"},
    "uniform": {"color": "#999999", "marker": "s"},
    "UCB-E": {"color": "#cc79a7", "marker": "^"},
    "halving": {"color": "#e69f00", "marker": "v"},
    ALONE: {"color": "#56b4e9", "marker": "o"},
    GUIDED: {"color": "#0050a0", "marker": "o", "linewidth": 2.5},
}


def new_figure(path: str | os.PathLike[str]) -> Any:
    """An empty figure that can be saved at `path`. Call it first, so as not to fail after a long replay."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise MissingExtraError("a plot", "plot") from error
    figure = Figure(figsize=(6.8, 4), dpi=110, layout="constrained")
    if os.path.splitext(path)[1][1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{path}: a plot's name must end in an image type, such as .png, .svg or .pdf")
    return figure


def save_plot(report: Report, path: str | os.PathLike[str], title: str = "Replayed outcomes") -> None:
    figure = new_figure(path)
    axes, shares = figure.subplots(), report["shares"]
    for name, style in STYLES.items():
        if name in report["methods"]:
            axes.plot(shares, report["methods"][name]["regret"], label=name, markersize=4, **style)
    axes.axhline(report["full_pass_regret"], color="black", linestyle=":", label="one full pass (100%)")
    axes.set_xscale("log")
    axes.set_xticks(shares, [percent(share) for share in shares])
    axes.minorticks_off()
    axes.set_ylim(bottom=0)
    axes.set_xlabel("Evaluations, as a share of one full pass")
    axes.set_ylabel("Regret (points)")
    axes.set_title(f"{title} (runs: {len(report['runs'])}, seeds: {report['seeds']})", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path)
