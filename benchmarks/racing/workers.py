"""How many workers a race keeps busy, when an evaluation only waits.

python benchmarks/racing/workers.py --workers 64 --milliseconds 50
"""

import asyncio
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from flowodds import Race

CANDIDATES, TASKS = 50, 200


def measure(route: str, workers: int, seconds: float, evaluations: int, journal: Path | None) -> str:
    rng = np.random.default_rng(0)
    logits = np.add.outer(rng.normal(0, 0.6, CANDIDATES), rng.normal(1, 2, TASKS))
    solved = rng.logistic(size=logits.shape) < logits

    def blocking(candidate: int, task: int) -> float:
        time.sleep(seconds)
        return solved[candidate, task]

    async def awaiting(candidate: int, task: int) -> float:
        return await asyncio.sleep(seconds, solved[candidate, task])

    with Race(range(CANDIDATES), range(TASKS), budget=evaluations, journal=journal) as race:
        started, cpu = time.perf_counter(), time.process_time()
        if route == "arun":
            result = asyncio.run(race.arun(awaiting, workers=workers))
        else:
            result = race.run(blocking, workers=workers)
        # By the nominal wait, so that a worker which is kept from waking does not count as busy.
        busy = result.evaluations * seconds / (time.perf_counter() - started)
        each = 1000 * (time.process_time() - cpu) / result.evaluations
    return f"{busy:.1f} of {workers} busy, {each:.2f} ms of CPU per evaluation"


@click.command(help=__doc__.splitlines()[0])
@click.option("--workers", default=64, show_default=True)
@click.option("--milliseconds", default=50, show_default=True)
@click.option("--evaluations", default=3000, show_default=True)
def main(workers: int, milliseconds: int, evaluations: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for route in ("run", "arun"):
            for journal in (None, Path(folder, route)):
                found = measure(route, workers, milliseconds / 1000, evaluations, journal)
                click.echo(f"{route}, {'with' if journal else 'no'} journal: {found}")


if __name__ == "__main__":
    main()
