"""The time per decision and the peak memory of a race over a large simulated field.

python benchmarks/racing/speed.py --candidates 1000 --tasks 1000 --evaluations 25000
"""

import resource
import sys
import time

import click
import numpy as np

from flowodds import Race
from flowodds.racing import Prior


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


@click.command(help=__doc__.splitlines()[0])
@click.option("--candidates", default=1_000, show_default=True)
@click.option("--tasks", default=1_000, show_default=True)
@click.option("--evaluations", default=25_000, show_default=True)
def main(candidates: int, tasks: int, evaluations: int) -> None:
    rng = np.random.default_rng(0)
    ability, ease = rng.normal(0, 0.6, candidates), rng.normal(1, 2, tasks)
    guess = ability / 3 + rng.normal(0, 0.4, candidates)
    prior = Prior(
        odds=sigmoid(np.add.outer(guess, ease + rng.normal(0, 1, tasks), dtype=np.float32)),
        uncertainty=rng.uniform(0.03, 0.1, candidates),
        embeddings=rng.standard_normal((candidates, 128), np.float32),
    )

    started = time.process_time()
    race = Race(range(candidates), range(tasks), budget=evaluations, prior=prior)
    durations = []
    while True:
        before = time.process_time()
        if (trial := race.ask()) is None:
            break
        race.tell(trial, rng.random() < sigmoid(ability[trial.candidate] + ease[trial.task]))
        durations.append(time.process_time() - before)
    result = race.result()
    total = time.process_time() - started

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    first, *_, last = (1000 * part.mean() for part in np.array_split(np.array(durations), 5))
    click.echo(f"Simulated: {candidates:,} candidates, {tasks:,} tasks, {len(durations):,} decisions")
    click.echo(f"CPU per decision, with setup and the result: {1000 * total / len(durations):.2f} ms")
    click.echo(f"First fifth {first:.2f} ms, last {last:.2f} ms, slowest {1000 * max(durations):.0f} ms")
    click.echo(f"Peak memory: {peak / 1e6:.0f} MB")
    click.echo(f"The winner's true rank: {np.count_nonzero(ability >= ability[result.best])}")

    duel = Race(range(2), range(evaluations // 2 + 500), budget=500)
    for candidate, task in np.ndindex(2, evaluations // 2):
        duel.record(candidate, task, task % 2)
    started = time.process_time()
    verdict = duel.challenge(1, lambda candidate, task: task % 2, incumbent=0)
    each = 1000 * (time.process_time() - started) / verdict.spent
    click.echo(f"A challenge between equals that have {evaluations:,} outcomes: {each:.2f} ms per decision")


if __name__ == "__main__":
    main()
