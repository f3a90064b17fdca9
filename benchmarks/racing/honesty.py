"""How often each confidence that a race states is wrong, in simulation.

python benchmarks/racing/honesty.py --races 100
"""

from collections.abc import Callable
from typing import NamedTuple

import click
import numpy as np

from flowodds import Race
from flowodds.racing import Prior

TOLERANCE = 0.01


class World(NamedTuple):
    """`odds` is [candidates, tasks]. Where they are all 0 or 1, outcomes are fixed."""

    odds: np.ndarray
    prior: Prior | None = None


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def with_means(means: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Odds that have exactly these means, and otherwise follow the logits."""
    shift = np.zeros((len(means), 1))
    for _ in range(60):
        shift += 4 * (means - sigmoid(logits + shift).mean(axis=1))[:, None]
    return sigmoid(logits + shift)


def equals(rng: np.random.Generator) -> World:
    """One is ahead by just over the tolerance, so that any other winner is wrong."""
    return World(with_means(np.array([0.6] * 5 + [0.612]), rng.normal(0, 1.5, 60)))


def specialists(rng: np.random.Generator) -> World:
    """Half of them solve the hard tasks that split the rest, and slip on the easy ones."""
    ease = np.where(np.arange(100) < 60, 3.0, -0.5)
    logits = np.where(np.arange(6)[:, None] % 2, ease, -ease / 2) + rng.normal(0, 0.5, (6, 100))
    return World(with_means(np.linspace(0.6, 0.72, 6), logits))


def twelve_tasks(rng: np.random.Generator) -> World:
    return World(np.tile(np.linspace(0.5, 0.75, 6)[:, None], 12))


def fixed_outcomes(rng: np.random.Generator) -> World:
    odds = with_means(np.linspace(0.5, 0.7, 6), rng.normal(0, 1.5, 40))
    table = (rng.random(odds.shape) < odds).astype(float)
    return World(table[np.argsort(table.mean(axis=1))])


def wrong_prior(rng: np.random.Generator) -> World:
    odds = with_means(np.linspace(0.48, 0.62, 6), rng.normal(0, 1.5, 100))
    return World(odds, Prior(np.linspace(0.9, 0.3, 6), uncertainty=np.full(6, 0.01)))


def clear_lead(rng: np.random.Generator) -> World:
    """Shows that stops do happen."""
    return World(with_means(np.array([0.4, 0.45, 0.5, 0.5, 0.55, 0.8]), rng.normal(0, 1.5, 100)))


WORLDS = (equals, specialists, twelve_tasks, fixed_outcomes, wrong_prior, clear_lead)


def play(make: Callable[[np.random.Generator], World], seed: int) -> dict[str, float]:
    """The last candidate is the best."""
    rng = np.random.default_rng(seed)
    odds, prior = make(rng)
    truth, (size, tasks) = odds.mean(axis=1), odds.shape

    def start(budget: int, confidence: float | None = None) -> Race:
        return Race(range(size), range(tasks), budget=budget, seed=seed, prior=prior, confidence=confidence)

    def evaluate(candidate: int, task: int) -> bool:
        return rng.random() < odds[candidate, task]

    def is_wrong(best: int) -> bool:
        return truth[best] < truth.max() - TOLERANCE

    stopped = start(500, 0.95).run(evaluate)
    contest = start(120)
    result = contest.run(evaluate)
    missed = [not one.low <= mean <= one.high for one, mean in zip(result.estimates, truth, strict=True)]
    beliefs = np.array([contest.beats(worse, size - 1) for worse in range(size - 1)])
    # The challenge follows a race, whose outcomes were chosen with a purpose.
    contest.extend(200)
    verdict = contest.challenge(int(rng.integers(size - 1)), evaluate, incumbent=size - 1)
    return {
        "confidence=0.95 stops": stopped.reason == "confident",
        "  on a wrong winner (5%)": stopped.reason == "confident" and is_wrong(stopped.best),
        "result.confidence >= 0.9, wrong (10%)": result.confidence >= 0.9 and is_wrong(result.best),
        "challenge is confident": verdict.reason == "confident",
        "  that the worse wins (10%)": verdict.reason == "confident" and verdict.wins,
        "beats >= 0.9 for the worse (10%)": np.mean(beliefs >= 0.9),
        "an interval misses (10%)": np.mean(missed),
        "the winner's misses (10%)": missed[result.best],
    }


def optimizer_loop(seed: int, rounds: int, fixed: bool, edit: float) -> tuple[float, bool]:
    """The error of the last winner's mean, and whether its interval misses. `edit` is in logits."""
    rng = np.random.default_rng(seed)
    logits = [rng.normal(0, 2, 200)]
    hurdles = rng.logistic(size=(3 * rounds + 1, 200))

    def evaluate(candidate: int, task: int) -> bool:
        return logits[candidate][task] > (hurdles[candidate, task] if fixed else rng.logistic())

    contest = Race([0], range(200), budget=0, seed=seed)
    result = contest.result()
    for _ in range(rounds):
        logits += [
            logits[result.best] + rng.normal(-edit / 2, edit) + rng.normal(0, 0.3, 200) for _ in range(3)
        ]
        contest.add(range(len(logits) - 3, len(logits)))
        contest.extend(25)
        result = contest.run(evaluate)
    winner, last = result.estimates[result.best], logits[result.best]
    truth = np.mean(last > hurdles[result.best] if fixed else sigmoid(last))
    return winner.mean - truth, not winner.low <= truth <= winner.high


@click.command(help=__doc__.splitlines()[0])
@click.option("--races", default=100, show_default=True, help="In each world.")
@click.option("--loops", default=30, show_default=True)
@click.option("--rounds", default=40, show_default=True, help="Of each optimizer loop.")
def main(races: int, loops: int, rounds: int) -> None:
    played = [[play(make, seed) for seed in range(races)] for make in WORLDS]
    click.echo(f"Simulated: shares of {races} races, with each promise in brackets.")
    click.echo(" " * 40 + "".join(f"{make.__name__:>16}" for make in WORLDS))
    for name in played[0][0]:
        click.echo(
            f"{name:<40}" + "".join(f"{np.mean([one[name] for one in world]):16.1%}" for world in played)
        )
    click.echo(f"The winner's mean after {rounds} rounds of an optimizer loop:")
    for name, fixed, edit in (("noisy", False, 0.2), ("fixed", True, 0.2), ("big edits", False, 0.6)):
        errors, missed = (
            100 * np.array([optimizer_loop(seed, rounds, fixed, edit) for seed in range(loops)]).T
        )
        click.echo(
            f"  {name}: {errors.mean():+.1f} points (standard error {errors.std() / loops**0.5:.1f}),"
            f" and its interval misses {missed.mean():.0f}%"
        )


if __name__ == "__main__":
    main()
