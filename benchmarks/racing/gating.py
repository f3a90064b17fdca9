"""How often `compare` gives a wrong verdict, and how soon a right one: simulated, and replayed.

    python benchmarks/racing/gating.py TABLES

TABLES is what prepare.py writes. Nothing in `compare` was tuned on them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from honesty import with_means
from tables import Table, load_tables

from flowodds.racing import Comparison, Gate

MARGIN = 0.02


class World(NamedTuple):
    """`draw(side, task)` gives one score. `odds` is what the scorer predicts, as [2, tasks]."""

    draw: Callable[[int, int], float]
    odds: np.ndarray
    fixed: bool = False


class Told(NamedTuple):
    odds: np.ndarray

    def score(self, candidates: object, tasks: object) -> np.ndarray:
        return self.odds


def coins(size: int, quirk: float, rng: np.random.Generator, gap: float) -> World:
    """With a large `quirk`, the two are good at different tasks."""
    logits = rng.normal(0, 1.5, size) + rng.normal(0, quirk, (2, size))
    odds = with_means(np.array([0.65 + gap, 0.65]), logits)
    return World(lambda side, task: float(rng.random() < odds[side, task]), odds)


def rare_disasters(rng: np.random.Generator, gap: float) -> World:
    """The candidate is a little ahead on nearly all tasks, and scores 0 on the rest."""
    share = 1 - (0.75 + gap) / 0.78
    odds = np.array([[0.75 + gap] * 100, [0.75] * 100])
    return World(lambda side, task: 0.75 if side else 0.78 * (rng.random() >= share), odds)


def skewed(size: int, rng: np.random.Generator, gap: float) -> World:
    """Most tasks give the candidate a sure, small lead. A tenth of them, or one, make up for it by chance."""
    few = max(size // 10, 1)
    odds = np.array([[0.95] * size, [0.9] * size])
    odds[0, :few] += size * (gap - 0.05) / few
    odds[0] = np.maximum(odds[0], 0)
    odds[0] *= (0.9 + gap) / odds[0].mean()

    def draw(side: int, task: int) -> float:
        return odds[side, task] if side or task >= few else float(rng.random() < odds[side, task])

    return World(draw, odds)


def fixed_outcomes(declared: bool, rng: np.random.Generator, gap: float) -> World:
    table = np.array([rng.permutation(100) < round(100 * mean) for mean in (0.65 + gap, 0.65)], float)
    return World(lambda side, task: table[side, task], table, declared)


def replayed(tables: list[Table], rng: np.random.Generator, gap: float) -> World:
    """Two recorded candidates. So that the gap is exact, the one too far ahead fails now and then."""
    while True:
        table = tables[rng.integers(len(tables))]
        rows, counts = rng.choice(len(table.odds), 2, replace=False), table.counts
        tasks = np.flatnonzero(counts[rows].all(axis=0))
        records, counts = table.records[np.ix_(rows, tasks)], counts[np.ix_(rows, tasks)]
        ours, theirs = np.nanmean(records, axis=2).mean(axis=1)
        if min(ours, theirs) > 0.25 and abs(ours - theirs - gap) < 0.03:
            break
    kept = np.minimum([(theirs + gap) / ours, (ours - gap) / theirs], 1)

    def draw(side: int, task: int) -> float:
        return records[side, task, rng.integers(counts[side, task])] * (rng.random() < kept[side])

    return World(draw, table.odds[np.ix_(rows, tasks)])


def gates(make: Callable[..., World], gap: float, scorer: str, runs: int, budget: int) -> Iterator[Gate]:
    for seed in range(runs):
        draw, odds, fixed = make(np.random.default_rng([seed, 1]), gap)
        told = {"none": None, "as is": Told(odds), "reversed": Told(1 - odds)}[scorer]
        options = {"budget": budget, "margin": MARGIN, "seed": seed, "fixed": fixed}
        comparison = Comparison(0, 1, range(odds.shape[1]), scorer=told, **options)
        while trial := comparison.ask():
            comparison.tell(trial, draw(trial.candidate, trial.task))
        yield comparison.gate()


@click.command(help=__doc__.splitlines()[0])
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--runs", default=200, show_default=True, help="For each figure.")
@click.option("--budget", default=800, show_default=True)
def main(folder: Path, runs: int, budget: int) -> None:
    worlds = {
        "simulated, 200 tasks": partial(coins, 200, 0.3),
        "simulated, 12 tasks, specialists": partial(coins, 12, 2),
        "simulated, rare disasters": rare_disasters,
        "simulated, skewed, 3 tasks": partial(skewed, 3),
        "simulated, skewed, 50 tasks": partial(skewed, 50),
        "simulated, fixed outcomes": partial(fixed_outcomes, False),
        "simulated, fixed=True": partial(fixed_outcomes, True),
        "replayed, folds 3 and 4": partial(replayed, load_tables(folder, (3, 4))),
    }
    click.echo(
        "| | Scorer | Passes one 2 points worse | Fails an equal | Median to fail one 20 points worse |"
    )
    for name, make in worlds.items():
        for scorer in ("none", "reversed", "as is")[: 3 if name.startswith("replayed") else 2]:
            play = partial(gates, make, scorer=scorer, runs=runs, budget=budget)
            passed = np.mean([gate.verdict == "pass" for gate in play(-MARGIN)])
            failed = np.mean([gate.verdict == "fail" for gate in play(0)])
            spent = np.median([gate.spent if gate.verdict == "fail" else np.inf for gate in play(-0.2)])
            click.echo(f"| {name} | {scorer} | {passed:.1%} | {failed:.1%} | {spent:.0f} |")


if __name__ == "__main__":
    main()
