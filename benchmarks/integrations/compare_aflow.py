"""AFlow's evaluation step against the racing one, at equal numbers of evaluations, on recorded runs.

Rounds arrive in their recorded order, so this measures how well the best is picked, and not how the
scores would have steered later proposals. Spend is a share of one pass of every round over every task.
"""

from __future__ import annotations

import asyncio
import math

import numpy as np
from replaying import HEADER, Meter, Predictions, held_out_runs, parser, print_rows

from flowodds.racing.replay.recorded import RecordedRun
from flowodds_search.integrations.aflow.duels import Duels

FEWER_ROUNDS, FEWER_TASKS = "AFlow, fewer rounds", "AFlow, fewer tasks"


def in_order(run: RecordedRun) -> list[int]:
    return sorted(range(len(run.workflows)), key=lambda row: int(run.workflows[row].id.rpartition("_")[2]))


def alone(run: RecordedRun, rounds: int, tasks: int, seed: int) -> int:
    """One pass of the first rounds over one random subset of the tasks, as AFlow's `va_list` gives."""
    meter, rows = Meter(run, seed), in_order(run)[:rounds]
    columns = meter.rng.permutation(len(run.tasks))[:tasks]
    return rows[int(np.argmax([np.nan_to_num(meter.draw(row, columns)).mean() for row in rows]))]


async def raced(
    run: RecordedRun, scorer: Predictions | None, round_budget: int, seed: int
) -> tuple[int, int, float]:
    """The pick after `finish`, the pick before it, and the share of the budget that the duels took."""
    meter, rows = Meter(run, seed), in_order(run)
    duels = Duels(
        run.tasks, scorer=scorer, model=run.run.model, round_budget=round_budget, confidence=0.8,
        concurrency=8, repeats=run.repeats, seed=seed,
    )  # fmt: skip

    async def measure(index: int, task: int) -> float:
        return float(meter.draw(rows[index], np.array([task]))[0])

    for row in rows:
        await duels.challenge(duels.add(run.workflows[row]), measure)
    early, used = rows[duels.race.result().best], meter.spent / (round_budget * len(rows))
    await duels.settle(duels.saved, measure)
    assert meter.spent <= round_budget * len(rows)
    return rows[duels.race.result().best], early, used


def compare(run: RecordedRun, scorer: Predictions, share: float, seed: int) -> tuple[dict[str, int], float]:
    rounds, tasks = run.counts.shape
    each = math.ceil(share * tasks)
    best, early, used = asyncio.run(raced(run, scorer, each, seed))
    return {
        FEWER_ROUNDS: alone(run, max(1, each * rounds // tasks), tasks, seed),
        FEWER_TASKS: alone(run, rounds, each, seed),
        "flowodds, no scorer": asyncio.run(raced(run, None, each, seed))[0],
        "flowodds, without finish": early,
        "flowodds": best,
    }, used


def main() -> None:
    options = parser(__doc__, seeds=10)
    options.add_argument("--shares", type=float, nargs="+", default=[0.1, 0.5])
    arguments = options.parse_args()
    runs = list(held_out_runs(arguments.corpus, arguments.models, ["aflow"], arguments.folds))
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print(HEADER)
    for share in arguments.shares:
        regrets: dict[str, list[float]] = {}
        used = []
        for run, scorer in runs:
            picks, shares = zip(*(compare(run, scorer, share, seed) for seed in seeds), strict=True)
            used.append(np.mean(shares))
            for label in picks[0]:
                regrets.setdefault(label, []).append(np.mean([run.regret(pick[label]) for pick in picks]))
        reference = min(FEWER_ROUNDS, FEWER_TASKS, key=lambda label: np.mean(regrets[label]))
        print_rows(f"{len(runs)} AFlow runs", f"{share:.0%}", regrets, reference)
        print(f"| | | without finish, {np.mean(used):.0%} of the budget was spent | | |")


if __name__ == "__main__":
    main()
