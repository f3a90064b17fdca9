"""How well prefer="cheapest" does on the recorded pools that have costs.

python benchmarks/racing/cheapest.py TABLES
"""

import warnings
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from play import GUIDED, prior_for, recorded, run
from tables import SHARES, Table, load_tables, weights

from flowodds import Outcome, Race

TOLERANCE = 0.05
METHODS = ("uniform, sample means", "uniform, the race's rule", "race, no scorer", "race, scorer")


def pick(table: Table, method: str, share: float, seed: list[int]) -> int:
    rng = np.random.default_rng(seed)
    (candidates, tasks), budget, score = table.odds.shape, table.budget(share), recorded(table, rng)

    def evaluate(candidate: int, task: int) -> Outcome | float:
        found, cost = score(candidate, task), table.costs[candidate, task]
        return found if np.isnan(found + cost) else Outcome(found, cost)

    prior = None
    if method == "race, scorer":
        prior = replace(prior_for(table, GUIDED, rng), costs=np.nan_to_num(table.prices))
    options = {"prefer": "cheapest", "tolerance": TOLERANCE, "seed": int(rng.integers(2**32))}
    contest = Race(range(candidates), range(tasks), budget=budget, prior=prior, **options)
    if method.startswith("race"):
        run(contest, evaluate)
        return contest.result().best
    field = rng.permutation(candidates)
    for task, candidate in [(task, candidate) for task in rng.permutation(tasks) for candidate in field][
        :budget
    ]:
        if table.counts[candidate, task]:
            contest.record(candidate, task, evaluate(candidate, task))
    result = contest.result()
    if method == "uniform, the race's rule":
        return result.best
    priced = [one for one in result.estimates if one.cost is not None]
    line = max(one.measured_mean for one in priced) - TOLERANCE
    return min((one for one in priced if one.measured_mean >= line), key=lambda one: one.cost).index


def judge(table: Table, picks: list[int]) -> tuple[float, float]:
    """Points short of the tolerance, and the cost over that of the true answer."""
    truth, costs = table.truth, np.nanmean(table.costs, axis=1)
    line = truth.max() - TOLERANCE - 1e-9
    return 100 * (line - truth[picks]).clip(0).mean(), costs[picks].mean() / costs[truth >= line].min()


@click.command(help=__doc__.splitlines()[0])
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--fold", "folds", multiple=True, default=(3, 4), type=int, show_default=True)
@click.option("--races", default=50, show_default=True, help="Per family and budget.")
def main(folder: Path, folds: tuple[int, ...], races: int) -> None:
    with warnings.catch_warnings(action="ignore"):
        tables = [table for table in load_tables(folder, folds) if np.nanmean(table.costs, axis=1).min() > 0]
    shares = weights(tables)
    click.echo(f"Replayed: {len(tables)} runs, a tolerance of {TOLERANCE}, and budgets of {SHARES}")
    click.echo("| | Points short | Cost over the true answer's, mean | geometric mean |")
    for method in METHODS:
        short, ratio = np.array(
            [
                [
                    judge(
                        table,
                        [pick(table, method, share, [number, seed]) for seed in range(round(races * weight))],
                    )
                    for share in SHARES
                ]
                for number, (table, weight) in enumerate(zip(tables, shares, strict=True))
            ]
        ).T
        short, mean, logs = (
            np.average(values, axis=1, weights=shares) for values in (short, ratio, np.log(ratio))
        )
        cells = (" / ".join(f"{value:.2f}" for value in values) for values in (short, mean, np.exp(logs)))
        click.echo(f"| {method} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
