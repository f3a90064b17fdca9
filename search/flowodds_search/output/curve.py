"""curve.png: a search's own estimate against its calls, and what was measured on held-out tasks."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flowodds.errors import MissingExtraError
from flowodds.storage.atomic import replacing_file

_MEASURED = {"held_out": "winner", "baseline": "baseline", "adapted_held_out": "adapted"}


def plot_curve(summary: Mapping[str, Any], path: Path) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise MissingExtraError("Plotting a search", "search") from error
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    calls = [point["calls"] for point in summary["curve"]]
    scores = [100 * point["validation_estimate"] for point in summary["curve"]]
    axes.step(calls, scores, ".-", where="post", label="the search's own estimate, on its own tasks")
    for key, label in _MEASURED.items():
        if (measured := summary[key]) and measured["measured"]:
            spread = 100 * (measured["standard_error"] or 0)
            label += f", measured on {measured['measured']} held-out tasks (± standard error)"
            axes.errorbar([calls[-1]], [100 * measured["score"]], [spread], fmt="o", capsize=4, label=label)
    title = f"{summary['method']} {'with' if summary['with_scorer'] else 'without'} the scorer"
    axes.set(xlabel="LLM calls", ylabel="score (%)", title=title, xlim=(0, None))
    axes.legend(fontsize="small")
    with replacing_file(path) as partial:
        figure.savefig(partial, format="png", dpi=120)
