"""Sums up replayed runs, as plain data and as a table. Regrets are in points: hundredths of a score."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from flowodds.racing.replay.experiment import Played
from flowodds.storage.versions import REPLAY_FIGURES

BASELINES = ("uniform", "halving", "UCB-E")
RESAMPLES = 4000
FEW_EVALUATIONS = 200  # in one full pass

Report = dict[str, Any]


def summarise(played: Sequence[Played], shares: Sequence[float]) -> Report:
    """Means over runs. At each budget, a baseline is given the setting that did best on these very runs."""
    methods: dict[str, Any] = {}
    chosen: dict[str, list[list[np.ndarray]]] = {}
    for method, settings in played[0].regrets.items():
        names = list(settings)
        means = np.mean(
            [[one.regrets[method][name].mean(axis=1) for name in names] for one in played], axis=0
        )
        best = [names[index] for index in means.argmin(axis=0)]
        chosen[method] = [[one.regrets[method][name][at] for one in played] for at, name in enumerate(best)]
        methods[method] = {"regret": (100 * means.min(axis=0)).tolist()}
        if method in BASELINES:
            methods[method]["settings"] = best
    rivals = [min(BASELINES, key=lambda name: methods[name]["regret"][at]) for at in range(len(shares))]
    for method in played[0].covered:
        covered = np.mean([one.covered[method] for one in played], axis=0)
        methods[method]["coverage"], methods[method]["winner_coverage"] = covered.T.tolist()
        methods[method]["against_best_baseline"] = [
            compare(chosen[method][at], chosen[rival][at]) for at, rival in enumerate(rivals)
        ]
    return {
        **REPLAY_FIGURES.header(),
        "shares": list(shares),
        "seeds": next(played[0].regrets[method][""].shape[1] for method in played[0].covered),
        "full_pass_evaluations": sum(one.run.counts.size for one in played),
        "full_pass_regret": 100 * float(np.mean([one.full_pass for one in played])),
        "best_baseline": rivals,
        "methods": methods,
        "runs": {
            one.run.run.id: {
                method: [100 * float(runs[place].mean()) for runs in budgets]
                for method, budgets in chosen.items()
            }
            for place, one in enumerate(played)
        },
    }


def compare(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> dict[str, Any]:
    """Two methods' regrets by run and seed: their difference and ratio, each with a 95% interval.

    The bootstrap draws the same runs for both, and adds the noise of the seeds within each.
    """
    rng = np.random.default_rng(0)
    runs = rng.integers(len(ours), size=(RESAMPLES, len(ours)))
    points, resampled = [], []
    for regrets in (ours, theirs):
        means = np.array([100 * values.mean() for values in regrets])
        errors = np.array([100 * values.std() / np.sqrt(len(values)) for values in regrets])
        points.append(float(means.mean()))
        resampled.append(rng.normal(means[runs], errors[runs]).mean(axis=1).clip(0))
    found: dict[str, Any] = {
        "difference": points[0] - points[1],
        "difference_interval": np.quantile(resampled[0] - resampled[1], [0.025, 0.975]).tolist(),
    }
    if resampled[1].min() > 0:
        found["ratio"] = points[0] / points[1]
        found["ratio_interval"] = np.quantile(resampled[0] / resampled[1], [0.025, 0.975]).tolist()
    return found


def render(report: Report, *detailed_shares: float) -> str:
    """The table of regrets, with comparisons at the budgets nearest to `detailed_shares`, or to 10%."""
    shares, methods = report["shares"], report["methods"]
    width, runs, full = max(map(len, methods)), len(report["runs"]), report["full_pass_evaluations"]
    lines = [
        f"Replayed from recorded outcomes: {runs} run{'s' * (runs != 1)}, {report['seeds']} seeds.",
        "Points between the best candidate and the pick, by share of one full pass:",
        "",
        " " * width + "".join(f"{percent(share):>8}" for share in shares),
    ]
    for name, method in methods.items():
        lines.append(f"{name:<{width}}" + "".join(f"{regret:8.2f}" for regret in method["regret"]))
    lines += [
        "",
        f"One full pass takes {full:,} evaluations and leaves {report['full_pass_regret']:.2f} points.",
    ]
    for share in detailed_shares or (0.1,):
        at = int(np.abs(np.array(shares) - share).argmin())
        rival = report["best_baseline"][at]
        lines.append(
            f"At {percent(shares[at])} ({round(shares[at] * full):,} evaluations), against the best "
            f"baseline, {rival} ({methods[rival]['settings'][at]}), with 95% intervals:"
        )
        lines += [
            f"  {name}: {describe(method['against_best_baseline'][at])}; its 90% intervals cover "
            f"{method['coverage'][at]:.0%} (winners {method['winner_coverage'][at]:.0%})"
            for name, method in methods.items()
            if "coverage" in method
        ]
    if full < FEW_EVALUATIONS:
        lines.append("With so few outcomes, these differences are mostly luck.")
    return "\n".join(lines)


def describe(comparison: dict[str, Any]) -> str:
    text = "{:+.2f} points [{:+.2f}, {:+.2f}]".format(
        comparison["difference"], *comparison["difference_interval"]
    )
    if "ratio" in comparison:
        text += ", ratio {:.2f} [{:.2f}, {:.2f}]".format(comparison["ratio"], *comparison["ratio_interval"])
    return text


def percent(share: float) -> str:
    return f"{100 * share:g}%"
