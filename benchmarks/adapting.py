"""The time and memory of `Scorer.adapt`, beside those of scoring the same pairs.

python benchmarks/adapting.py --outcomes 10000
"""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import click
import numpy as np

from flowodds import Scorer, Workflow

ADVICE = [
    "Think step by step.",
    "Check your work before you answer.",
    "Be brief.",
    "You are a careful mathematician.",
    "Restate the problem first.",
    "Put the final answer on its own line.",
    "List what is known and what is asked.",
    "Try a second method, and compare the two.",
]


def made_up(workflow_count: int, task_count: int) -> tuple[list[Workflow], list[str], list[tuple]]:
    rng = np.random.default_rng(0)
    chosen = rng.random((workflow_count, len(ADVICE))) < 0.5
    prompts = [f"{' '.join(np.array(ADVICE)[row])} Use at most {n} words." for n, row in enumerate(chosen)]
    workflows = [Workflow.from_dict({"nodes": [{"id": "answer", "prompt": prompt}]}) for prompt in prompts]
    tasks = [
        f"A shop sells {n} pens a day. How many does it sell in {n % 9} days?" for n in range(task_count)
    ]
    logits = np.add.outer(chosen @ rng.normal(0, 0.5, len(ADVICE)), rng.normal(0, 1, task_count))
    scores = (rng.logistic(size=logits.shape) < logits).astype(float).tolist()
    outcomes = [(w, t, scores[i][j]) for i, w in enumerate(workflows) for j, t in enumerate(tasks)]
    return workflows, tasks, outcomes


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@click.command(help=__doc__.splitlines()[0])
@click.option("--outcomes", "count", default=10_000, show_default=True, type=click.IntRange(min=100))
def main(count: int) -> None:
    load = partial(Scorer.load, device="cpu")
    click.echo("CPU seconds. Cold: a new scorer. Warm: one that has scored these pairs, but never adapted.")
    click.echo(
        "| Workflows x tasks | Adapt, cold | x scoring | Adapt, warm | x scoring | Peak MB | At half |"
    )
    click.echo("|---|---|---|---|---|---|---|")
    side = round(count**0.5)
    for shape in ((side, side), (count, 1), (10, count // 10)):
        workflows, tasks, outcomes = made_up(*shape)
        scorer = load()
        cold_scoring, warm_scoring = (seconds(partial(scorer.score, workflows, tasks)) for _ in range(2))
        cold, warm = (seconds(partial(one.adapt, outcomes)) for one in (load(), scorer))
        peak, half = (
            peak_megabytes(partial(load().adapt, part)) for part in (outcomes, outcomes[: count // 2])
        )
        click.echo(
            f"| {shape[0]:,} x {shape[1]:,} | {cold:.2f} | {cold / cold_scoring:.1f} "
            f"| {warm:.2f} | {warm / warm_scoring:.1f} | {peak:.0f} | {half:.0f} |"
        )


if __name__ == "__main__":
    main()
