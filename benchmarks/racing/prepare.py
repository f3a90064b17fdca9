"""Sample the corpus's pools down, and predict each with a model that never saw it.

    python benchmarks/racing/prepare.py CORPUS MODELS TABLES

CORPUS is what scripts/build_corpus.py writes. MODELS holds runs-K and benchmarks-K for each fold K, as
benchmarks/pools/ranking.py --models writes them. TABLES is the folder to write, for the other scripts here.
"""

import gc
from collections import defaultdict
from functools import cache
from pathlib import Path

import click
import numpy as np
from tables import FAMILY_OF, Table, save_tables

from flowodds import Scorer
from flowodds.racing.expenses import list_prices
from flowodds.racing.prior import predict_prior
from flowodds.racing.replay.recorded import RecordedRun, recorded_runs
from flowodds.readers import load_dataset

MOST_CANDIDATES, MOST_TASKS = 32, 100
MOST_RUNS = 6  # of one set in one fold
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def load_pools(corpus: Path) -> list[tuple[RecordedRun, np.ndarray]]:
    """Each run, with the mean cost of each pair or NaN."""
    gc.disable()  # it would walk the millions of outcomes again and again
    dataset = load_dataset(corpus)
    costs = defaultdict(list)
    for outcome in dataset.outcomes:
        if outcome.cost is not None:
            costs[outcome.run, outcome.workflow_id, outcome.task_id].append(outcome.cost)
    means = {key: sum(values) / len(values) for key, values in costs.items()}
    return [
        (
            one,
            np.array(
                [[means.get((one.run.id, w.id, t.id), np.nan) for t in one.tasks] for w in one.workflows]
            ),
        )
        for one in recorded_runs(dataset, min_candidates=9)[0]
    ]


def tabulate(pools: list[tuple[RecordedRun, np.ndarray]], models: Path) -> list[Table]:
    load = cache(Scorer.load)
    groups = defaultdict(list)
    for recorded, costs in pools:
        if recorded.run.source in FAMILY_OF:
            groups[recorded.run.source, recorded.run.fold].append((recorded, costs))
    tables = []
    for (source, fold), group in sorted(groups.items()):
        rng = np.random.default_rng(0)
        scorer = load(models / f"{'runs' if source == 'aflow' else 'benchmarks'}-{fold}")
        tables += [sample(*group[place], scorer, rng) for place in rng.permutation(len(group))[:MOST_RUNS]]
    return [table for table in tables if np.ptp(table.truth) > 0]


def sample(recorded: RecordedRun, costs: np.ndarray, scorer: Scorer, rng: np.random.Generator) -> Table:
    rows = np.sort(rng.permutation(len(recorded.workflows))[:MOST_CANDIDATES])
    columns = np.sort(rng.permutation(len(recorded.tasks))[:MOST_TASKS])
    cells, run = np.ix_(rows, columns), recorded.run
    repeats = np.arange(recorded.counts[cells].max())
    places = np.where(
        repeats < recorded.counts[cells][..., None], recorded.starts[cells][..., None] + repeats, -1
    )
    workflows = [recorded.workflows[row] for row in rows]
    prior = predict_prior(scorer, workflows, [recorded.tasks[column] for column in columns], run.model)
    fields = map(np.asarray, (prior.odds, prior.uncertainty, prior.embeddings, prior.broken, prior.parts))
    return Table(
        run.source,
        run.fold,
        recorded.scores[places],
        costs[cells],
        *fields,
        list_prices(workflows, run.model),
    )


@click.command(help=__doc__.splitlines()[0])
@click.argument("corpus", type=FOLDER)
@click.argument("models", type=FOLDER)
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(corpus: Path, models: Path, out: Path) -> None:
    save_tables(tabulate(load_pools(corpus), models), out)


if __name__ == "__main__":
    main()
