"""The regret of races on four families of recorded pools, against the usual ways to spend a budget.

    python benchmarks/racing/replay.py TABLES --released CHECKOUT --plot docs/images/racing.png

TABLES is what prepare.py writes. The race was tuned on folds 0 to 2, and figures are for 3 and 4.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
from play import ALONE, GUIDED, SPOILED, play
from tables import FAMILIES, FAMILY_OF, SHARES, Table, load_tables, weights

from flowodds.dataset import Run
from flowodds.racing.replay.baselines import play_baselines
from flowodds.racing.replay.recorded import RecordedRun

RELEASED, RIVAL = "released race", "better of halving and UCB-E"
BASELINE_SEEDS, RESAMPLES = 300, 2000
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

Played = list[np.ndarray]  # for each table, [seeds, budgets, measures], with the regret first


def play_release(checkout: Path, folder: Path, folds: tuple[int, ...], races: int) -> Played:
    path = os.pathsep.join(str(checkout / part) for part in ("runtime", "models"))
    command = [sys.executable, Path(__file__).with_name("play.py"), folder, *map(str, (races, *folds))]
    return pickle.loads(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path}))


def play_rivals(tables: list[Table]) -> dict[str, Played]:
    """In each family and at each budget, a baseline gets the setting that did best on these very runs."""
    regrets: dict[str, dict[str, list[np.ndarray]]] = {}
    for table in tables:
        counts, scores = table.counts, np.append(table.records[np.isfinite(table.records)], np.nan)
        run = RecordedRun(Run("", ""), [], [], counts, counts.cumsum().reshape(counts.shape) - counts, scores)
        for method, setting, picks in play_baselines(run, list(map(table.budget, SHARES)), BASELINE_SEEDS):
            regrets.setdefault(method, {}).setdefault(setting, []).append(100 * run.regret(np.array(picks)).T)
    settings = {method: np.array(list(found.values())) for method, found in regrets.items()}
    settings[RIVAL] = np.concatenate([settings["halving"], settings["UCB-E"]])
    shares, budgets = by_family(tables), np.arange(len(SHARES))
    played = {}
    for method, values in settings.items():
        best = (shares @ values.mean(axis=2)).argmin(axis=0)[shares.argmax(axis=0)]
        played[method] = [values[at, table, :, budgets].T[..., None] for table, at in enumerate(best)]
    return played


def by_family(tables: list[Table]) -> np.ndarray:
    """[families, tables], weights that add up to 1 in each row."""
    return np.array([[FAMILY_OF[table.source] == name for table in tables] for name in FAMILIES]) * weights(
        tables
    )


def means(tables: list[Table], played: Played, measure: int = 0) -> np.ndarray:
    """[families, budgets]"""
    return by_family(tables) @ np.array([one[..., measure].mean(axis=0) for one in played])


def resampled(tables: list[Table], played: Played, noise: np.random.Generator) -> np.ndarray:
    """[resamples, families, budgets]. All methods get the same runs of a set, and their own seeds' noise."""
    rng, sources = np.random.default_rng(0), np.array([table.source for table in tables])
    runs = np.column_stack([rng.choice(np.flatnonzero(sources == source), RESAMPLES) for source in sources])
    centres = np.array([one[..., 0].mean(axis=0) for one in played])
    errors = np.array([one[..., 0].std(axis=0, ddof=1) / np.sqrt(len(one)) for one in played])
    return (by_family(tables) @ noise.normal(centres[runs], errors[runs])).clip(1e-3)


def show_ratio(tables: list[Table], played: dict[str, Played], ours: str, theirs: str) -> None:
    noise = np.random.default_rng(1)
    found = [means(tables, played[name])[None] for name in (ours, theirs)]
    drawn = [resampled(tables, played[name], noise) for name in (ours, theirs)]

    def ratios(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        each = np.dstack([top / bottom, top.sum(axis=2) / bottom.sum(axis=2)])
        return np.hstack([each, each.mean(axis=1, keepdims=True)])

    cells = np.dstack([ratios(*found)[0], *np.quantile(ratios(*drawn), [0.025, 0.975], axis=0)])
    click.echo(f"\n{ours} over {theirs}, at each budget and at all three, with 95% intervals")
    for name, row in zip([*FAMILIES, "Mean"], cells, strict=True):
        click.echo(
            f"| {name} | " + " | ".join("{:.2f} [{:.2f}, {:.2f}]".format(*cell) for cell in row) + " |"
        )


def save_plot(tables: list[Table], played: dict[str, Played], path: Path) -> None:
    from matplotlib.figure import Figure

    colours = {
        "uniform": "#999999",
        "UCB-E": "#cc79a7",
        "halving": "#e69f00",
        ALONE: "#56b4e9",
        GUIDED: "#0050a0",
    }
    figure = Figure(figsize=(9, 3.2), dpi=110, layout="constrained")
    for row, (axes, family) in enumerate(zip(figure.subplots(1, 4), FAMILIES, strict=True)):
        for method, colour in colours.items():
            label = f"race, {method}" if method in (ALONE, GUIDED) else method
            axes.plot(means(tables, played[method])[row], "o-", color=colour, markersize=4, label=label)
        axes.set_xticks(range(len(SHARES)), [f"{share:.0%}" for share in SHARES])
        axes.set(
            title=family, ylim=(0, None), ylabel="" if row else "Regret (points)", xlabel="Share of one pass"
        )
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path)


@click.command(help=__doc__.splitlines()[0])
@click.argument("folder", type=FOLDER)
@click.option("--fold", "folds", multiple=True, default=(3, 4), type=int, show_default=True)
@click.option(
    "--races", default=200, show_default=True, help="Per family and budget. Spoiled priors get a third."
)
@click.option("--released", type=FOLDER, help="A checkout of the release, to compare with.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--keep", type=FOLDER, help="Store each method's results here, and reuse those that are there.")
def main(
    folder: Path,
    folds: tuple[int, ...],
    races: int,
    released: Path | None,
    plot: Path | None,
    keep: Path | None,
) -> None:
    def kept(name: str, compute: Callable[[], object]) -> object:
        if keep is None:
            return compute()
        if not (path := keep / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps(compute()))
        return pickle.loads(path.read_bytes())

    tables = load_tables(folder, folds)
    played = kept("baselines", partial(play_rivals, tables))
    if released:
        played[RELEASED] = kept(RELEASED, partial(play_release, released, folder, folds, races * 3 // 2))
    for method in (ALONE, GUIDED, *SPOILED):
        played[method] = kept(
            method, partial(play, tables, method, races // 3 if method in SPOILED else races)
        )

    runs = np.count_nonzero(by_family(tables), axis=1)
    click.echo(
        f"Replayed. Regret in points at {SHARES}, on {dict(zip(FAMILIES, runs.tolist(), strict=True))} runs"
    )
    for method, found in played.items():
        rows = (" / ".join(f"{regret:.2f}" for regret in row) for row in means(tables, found))
        click.echo(f"| {method} | {' | '.join(rows)} |")
    contrasts = [*((method, ALONE) for method in (GUIDED, *SPOILED)), (ALONE, RIVAL), (ALONE, RELEASED)]
    for ours, theirs in contrasts[: None if released else -1]:
        show_ratio(tables, played, ours, theirs)
    for measure, name in enumerate(("error of the winner's mean", "winners covered", "all covered"), 1):
        for method in (ALONE, GUIDED):
            click.echo(f"{name}, {method}: {means(tables, played[method], measure).mean(axis=1).round(1)}")
    if plot:
        save_plot(tables, played, plot)


if __name__ == "__main__":
    main()
