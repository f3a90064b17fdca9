"""Quality against LLM calls: averaging over seeds, the call ratio at equal quality, and the plot."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

PUBLISHED, SCORER, UNINFORMED = "as published", "with the scorer", "uninformed scorer"
TOLERANCE, FIFTH = 0.01, 0.2
# Per arm: [unit, point, (calls, quality)]. A unit is a seed or a run, and is the same in every arm.
Curves = Mapping[str, np.ndarray]


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--seeds", type=int, default=20)
    arguments.add_argument("--first-seed", type=int, default=0, help="settings were tuned on seeds from 1000")
    arguments.add_argument("--plot", type=Path, help="a PNG file to write")
    arguments.add_argument("--keep", type=Path, help="a folder of finished arms; delete one to run it again")
    return arguments


def kept(options: argparse.Namespace, name: str, compute: Callable[[range], Any]) -> np.ndarray:
    """An arm's results over the seeds, taken from the --keep folder if they are there."""
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    if options.keep is None:
        return np.array(compute(seeds))
    path = options.keep / f"{name}-{seeds.start}-{seeds.stop}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.array(compute(seeds)))
    return np.load(path)


def calls_to_reach(curve: np.ndarray, quality: float) -> float:
    """Where the mean curve first reaches that quality, by interpolation; infinite if it never does."""
    calls, scores = curve.mean(0).T
    if not (reached := np.flatnonzero(scores >= quality)).size:
        return np.inf
    segment = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(quality, scores[segment], calls[segment]))


def report(curves: Curves, default: Mapping[str, int], title: str, plot: Path | None) -> None:
    """`default` is each arm's point at its default settings. The published one sets the target.

    Intervals are 90%, from resampling the units in all arms together.
    """
    units = len(curves[PUBLISHED])
    resamples = np.vstack([np.arange(units), np.random.default_rng(0).integers(units, size=(1000, units))])
    ends = curves[PUBLISHED][:, default[PUBLISHED]][resamples].mean(1)
    needed = {
        arm: np.array(
            [
                calls_to_reach(curve[rows], end[1] - TOLERANCE)
                for rows, end in zip(resamples, ends, strict=True)
            ]
        )
        for arm, curve in curves.items()
    }
    print(f"\n{title}. Target: {100 * (ends[0, 1] - TOLERANCE):.1f}, a point below the published result.\n")
    columns = "Loop | Calls | Quality | Calls to target | Ratio to published | Share of its full run"
    print(f"| {columns} | Quality on a fifth of its calls, less its final one |")
    print("|---|---|---|---|---|---|---|")
    for arm, curve in curves.items():
        calls, quality = curve[:, default[arm]].mean(0)
        ratio, share = interval(needed[arm] / needed[PUBLISHED]), needed[arm][0] / ends[0, 0]
        # The first point may be past the target already, and then the true figure is lower.
        bound = "at most " if curve[:, 0, 1].mean() >= ends[0, 1] - TOLERANCE else ""
        reached = "never" if np.isinf(needed[arm][0]) else f"{bound}{needed[arm][0]:,.0f}"
        early = [
            np.interp(FIFTH * end[0], *curve[rows].mean(0).T)
            for rows, end in zip(resamples, ends, strict=True)
        ]
        lead = interval(100 * (early - ends[:, 1]))
        print(f"| {arm} | {calls:,.0f} | {100 * quality:.1f} | {reached} | {ratio} | {share:.2f} | {lead} |")
    gaps = (curves[SCORER] - curves[UNINFORMED])[:, : default[SCORER] + 1, 1].mean(1)[resamples].mean(1)
    with np.errstate(invalid="ignore"):
        ratio = interval(np.nan_to_num(needed[SCORER] / needed[UNINFORMED], nan=1, posinf=np.inf))
    print(f"\nAgainst uninformed: call ratio {ratio}; mean lead {interval(100 * gaps)} points.")
    if plot:
        _plot(curves, ends[0, 1] - TOLERANCE, title, plot)


def interval(values: np.ndarray) -> str:
    low, high = np.quantile(values[1:], [0.05, 0.95], method="nearest")
    return f"{values[0]:.2f} ({low:.2f} to {high:.2f})"


def _plot(curves: Curves, target: float, title: str, path: Path) -> None:
    figure = Figure(figsize=(7.2, 4.6), layout="constrained")
    axes = figure.subplots()
    # Units differ far more than arms do, so the bands leave out each unit's own level.
    level = np.mean([curve[:, :, 1].mean(1) for curve in curves.values()], axis=0)[:, None]
    for arm, curve in curves.items():
        calls, quality = curve.mean(0).T
        error = (curve[:, :, 1] - level).std(0, ddof=1) / np.sqrt(len(curve))
        axes.plot(calls, 100 * quality, ".-", label=arm)
        axes.fill_between(calls, 100 * (quality - error), 100 * (quality + error), alpha=0.15)
    axes.axhline(100 * target, color="grey", linestyle=":", label="target")
    axes.set(xscale="log", xlabel="LLM calls", ylabel="quality (%), ± paired standard error", title=title)
    figure.legend(fontsize="small", loc="outside lower center", ncols=3)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
