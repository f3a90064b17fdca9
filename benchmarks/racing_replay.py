"""Every replay figure in docs/racing.md.

    python benchmarks/racing_replay.py CORPUS FOLD_SCORERS --grid DIR --plot docs/images/racing.png

CORPUS is the dataset that scripts/build_corpus.py writes. FOLD_SCORERS holds fold-0 to fold-4, each a model
trained without that fold. A grid is a dataset of one run that no model was trained on.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import click
import numpy as np

import flowodds.racing
from flowodds.digest import digest
from flowodds.racing import Prior
from flowodds.racing.replay import experiment
from flowodds.racing.replay.experiment import ALONE, GUIDED, RANDOM, REVERSED, Played
from flowodds.racing.replay.plot import save_plot
from flowodds.racing.replay.recorded import RecordedRun, recorded_runs
from flowodds.racing.replay.report import compare, describe, render, summarise
from flowodds.racing.replay.study import predict_runs
from flowodds.readers import load_dataset

SHARES = (0.025, 0.05, 0.1)
LONG_SHARE = 0.2
GRID_SHARES = (0.05, 0.1)
TUNING_FOLDS = (0, 1, 2)
TASKS_ONLY = "race, scorer's task odds only"
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@dataclass
class Bench:
    """Plays races, and keeps their results for as long as the code, the run and the prior stay the same."""

    seeds: int
    cache: Path | None

    def races(self, run: RecordedRun, prior: Prior, method: str, share: float) -> np.ndarray:
        odds = np.asarray(prior.odds)
        priors: dict[str, experiment.PriorMaker] = {
            ALONE: lambda seed: None,
            RANDOM: lambda seed: experiment.random_prior(run, seed),
            GUIDED: lambda seed: prior,
            REVERSED: lambda seed: experiment.reversed_prior(prior),
            TASKS_ONLY: lambda seed: Prior(np.broadcast_to(odds.mean(axis=0), odds.shape)),
        }
        inputs = [run.counts, run.scores, *(() if method in (ALONE, RANDOM) else astuple(prior))]
        key = digest(method, str(share), str(self.seeds), *(np.asarray(x).tobytes().hex() for x in inputs))
        return self._cached(key, lambda: experiment.play_races(run, share, self.seeds, priors[method]))

    def play(self, run: RecordedRun, prior: Prior, shares: Sequence[float], *extra_methods: str) -> Played:
        played = experiment.play_rivals(run, shares, self.seeds, prior)
        for method in (ALONE, GUIDED, *extra_methods):
            played.add_race(method, [self.races(run, prior, method, share) for share in shares])
        return played

    def _cached(self, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if self.cache is None:
            return compute()
        sources = sorted(Path(flowodds.racing.__file__).parent.rglob("*.py"))
        path = self.cache / f"{digest(key, *(source.read_text() for source in sources))}.npy"
        if not path.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            np.save(path, compute())
        return np.load(path)


def show_contrast(
    bench: Bench, runs: list[RecordedRun], priors: list[Prior], method: str, share: float
) -> None:
    ours, alone = (
        [bench.races(run, prior, name, share)[:, 0] for run, prior in zip(runs, priors, strict=True)]
        for name in (method, ALONE)
    )
    click.echo(f"{method} at {share:.0%}: {100 * np.mean(ours):.2f}; {describe(compare(ours, alone))}")


@click.command(help=__doc__.splitlines()[0])
@click.argument("corpus", type=FOLDER)
@click.argument("fold_scorers", type=FOLDER)
@click.option("--grid", "grids", type=FOLDER, multiple=True, help="Judged by the model of fold 0.")
@click.option("--seeds", default=30, show_default=True)
@click.option("--long-seeds", default=30, show_default=True, help="For the slow races at 20%.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--cache", type=click.Path(file_okay=False, path_type=Path), help="Resume from this folder.")
def main(
    corpus: Path,
    fold_scorers: Path,
    grids: tuple[Path, ...],
    seeds: int,
    long_seeds: int,
    plot: Path | None,
    cache: Path | None,
) -> None:
    bench = Bench(seeds, cache)
    runs = [
        run for run in recorded_runs(load_dataset(corpus), min_candidates=9)[0] if run.run.source == "aflow"
    ]
    priors = predict_runs(runs, fold_models=fold_scorers)
    played = [bench.play(run, prior, SHARES) for run, prior in zip(runs, priors, strict=True)]
    for title, group in {
        "All AFlow runs": played,
        "Folds 0 to 2, which the race was tuned on": [p for p in played if p.run.run.fold in TUNING_FOLDS],
        "Folds 3 and 4, untouched": [p for p in played if p.run.run.fold not in TUNING_FOLDS],
    }.items():
        click.echo(f"\n## {title}\n{render(summarise(group, SHARES))}")
    if plot:
        save_plot(summarise(played, SHARES), plot, "Replayed AFlow runs")

    for grid in grids:
        (run,), _ = recorded_runs(load_dataset(grid), min_candidates=9)
        (prior,) = predict_runs([run], model_folder=fold_scorers / "fold-0")
        report = summarise([bench.play(run, prior, GRID_SHARES)], GRID_SHARES)
        click.echo(f"\n## {grid.name}\n{render(report, *GRID_SHARES)}")

    long_bench = Bench(long_seeds, cache)
    pairs = zip(runs, priors, strict=True)
    long = summarise([long_bench.play(*pair, [LONG_SHARE], RANDOM, REVERSED) for pair in pairs], [LONG_SHARE])
    click.echo(f"\n## All AFlow runs, longer races\n{render(long)}")

    click.echo("\n## All AFlow runs, against the race with no scorer")
    for method in (RANDOM, REVERSED):
        show_contrast(long_bench, runs, priors, method, LONG_SHARE)
    for method in (GUIDED, TASKS_ONLY):
        show_contrast(bench, runs, priors, method, 0.1)


if __name__ == "__main__":
    main()
