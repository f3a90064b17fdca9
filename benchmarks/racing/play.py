"""Plays races on the tables, with any version of flowodds. That is how the release is measured."""

import pickle
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tables import SHARES, Table, load_tables, weights

from flowodds import Race
from flowodds.racing import Prior

ALONE, GUIDED = "no scorer", "scorer"
SPOILED = REVERSED, RANDOM, WRONG_PART = "reversed", "random", "wrong about a part"


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def prior_for(table: Table, method: str, rng: np.random.Generator) -> Prior | None:
    """Spoiled predictions keep the scorer's uncertainty, and its sense of which candidates are alike."""
    if method == ALONE:
        return None
    odds = table.odds.clip(1e-3, 1 - 1e-3)
    if method == REVERSED:
        odds = 1 - odds
    elif method == RANDOM:
        odds = sigmoid(np.add.outer(rng.normal(0, 0.5, len(odds)), rng.normal(1, 2, odds.shape[1])))
    elif method == WRONG_PART:
        # The parts that differ most split the pool in two. The half without the best gains 1.5 logits on it.
        parts = table.parts / np.linalg.norm(table.parts.astype(float), axis=1, keepdims=True)
        parts -= parts.mean(axis=0)
        axis = np.linalg.eigh(parts @ parts.T)[1][:, -1]
        side = axis > np.median(axis)
        odds = sigmoid(
            np.log(odds / (1 - odds)) + np.where(side == side[table.truth.argmax()], -0.75, 0.75)[:, None]
        )
    return Prior(odds, table.uncertainty, table.embeddings, table.broken, table.parts)


def recorded(table: Table, rng: np.random.Generator) -> Callable[[int, int], float]:
    """An `evaluate` that returns one recorded repeat. A missing pair gives NaN, which is an outage."""
    counts = table.counts
    return lambda candidate, task: table.records[candidate, task, int(rng.random() * counts[candidate, task])]


def run(contest: Race, evaluate: Callable[[int, int], object]) -> None:
    """Asking and telling never waits after an outage."""
    with warnings.catch_warnings(action="ignore"):
        while trial := contest.ask():
            contest.tell(trial, evaluate(trial.candidate, trial.task))


def play_race(table: Table, method: str, share: float, seed: list[int]) -> tuple[float, ...]:
    """The regret, the error of the winner's mean, and whether its interval and the others' cover."""
    rng = np.random.default_rng(seed)
    (candidates, tasks), truth = table.odds.shape, table.truth
    options = {"budget": table.budget(share), "seed": int(rng.integers(2**32))}
    contest = Race(range(candidates), range(tasks), prior=prior_for(table, method, rng), **options)
    run(contest, recorded(table, rng))
    result = contest.result()
    covered = [one.low <= mean <= one.high for one, mean in zip(result.estimates, truth, strict=True)]
    best = result.best
    return (
        truth.max() - truth[best],
        result.estimates[best].mean - truth[best],
        covered[best],
        np.mean(covered),
    )


def play(tables: list[Table], method: str, races: int) -> list[np.ndarray]:
    """For each table, [seeds, budgets, 4] in points. Each family gets about `races` seeds in all."""
    return [
        100
        * np.array(
            [
                [play_race(table, method, share, [number, seed, at]) for at, share in enumerate(SHARES)]
                for seed in range(max(2, round(races * weight)))
            ]
        )
        for number, (table, weight) in enumerate(zip(tables, weights(tables), strict=True))
    ]


if __name__ == "__main__":
    folder, races, *folds = sys.argv[1:]
    pickle.dump(play(load_tables(Path(folder), tuple(map(int, folds))), ALONE, int(races)), sys.stdout.buffer)
