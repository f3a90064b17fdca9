"""Plays every method on one recorded run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from flowodds.learning.arrays import sigmoid
from flowodds.racing.api import Race
from flowodds.racing.prior import Prior
from flowodds.racing.replay.baselines import play_baselines
from flowodds.racing.replay.recorded import RecordedRun

PREDICTOR, ALONE, GUIDED = "predictor only", "race, no scorer", "race, scorer"
REVERSED, RANDOM = "race, reversed prior", "race, random prior"
# Baselines are cheap to play, and the best of many noisy settings would look better than it is.
BASELINE_SEEDS_PER_SEED = 10

PriorMaker = Callable[[int], Prior | None]


@dataclass
class Played:
    """What happened on one run. Regrets are [budgets, seeds], on the scale of the scores.

    Attributes:
        regrets: by method, then by setting. A race has one setting, "".
        covered: for races, [budgets, 2]: the share of true means inside their 90% intervals, among all
            candidates and among winners.
        full_pass: the mean regret left after running every candidate once on every task.
    """

    run: RecordedRun
    full_pass: float
    regrets: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    covered: dict[str, np.ndarray] = field(default_factory=dict)

    def add_race(self, method: str, by_budget: Sequence[np.ndarray]) -> None:
        """Enter what `play_races` gave at each budget."""
        measures = np.array(by_budget)
        self.regrets[method] = {"": measures[:, :, 0]}
        self.covered[method] = measures[:, :, 1:].mean(axis=1)


def play(
    run: RecordedRun, shares: Sequence[float], seeds: int, prior: Prior | None, *, stress: bool = False
) -> Played:
    """`shares` are the budgets, as shares of one full pass. `stress` adds races with spoiled priors."""
    played = play_rivals(run, shares, seeds, prior)
    races: dict[str, PriorMaker] = {ALONE: lambda seed: None}
    if prior is not None:
        races[GUIDED] = lambda seed: prior
        if stress:
            races[REVERSED] = lambda seed: reversed_prior(prior)
            races[RANDOM] = lambda seed: random_prior(run, seed)
    for method, make_prior in races.items():
        played.add_race(method, [play_races(run, share, seeds, make_prior) for share in shares])
    return played


def play_rivals(run: RecordedRun, shares: Sequence[float], seeds: int, prior: Prior | None) -> Played:
    """Everything but the races."""
    seeds *= BASELINE_SEEDS_PER_SEED
    played = Played(run, _full_pass_regret(run, seeds))
    if prior is not None:
        predicted = np.mean(np.asarray(prior.odds), axis=1)
        regret = run.regret(np.flatnonzero(predicted == predicted.max())).mean()
        played.regrets[PREDICTOR] = {"": np.full((len(shares), 1), regret)}
    for method, setting, picks in play_baselines(run, [run.budget(share) for share in shares], seeds):
        played.regrets.setdefault(method, {})[setting] = run.regret(np.array(picks))
    return played


def play_races(run: RecordedRun, share: float, seeds: int, make_prior: PriorMaker) -> np.ndarray:
    return np.array([play_race(run, run.budget(share), seed, make_prior(seed)) for seed in range(seeds)])


def play_race(run: RecordedRun, budget: int, seed: int, prior: Prior | None) -> tuple[float, float, float]:
    """The regret, the share of all intervals that cover the truth, and whether the winner's does."""
    candidates, tasks = run.counts.shape
    rng = np.random.default_rng([seed, candidates, tasks])
    # A missing record is an outage that no wait will mend.
    contest = Race(
        range(candidates), range(tasks), budget=budget, seed=int(rng.integers(2**32)), prior=prior, backoff=0
    )
    result = contest.run(lambda candidate, task: run.draw_one(candidate, task, rng))
    low, high = np.array([(estimate.low, estimate.high) for estimate in result.estimates]).T
    covered = (low <= run.truth) & (run.truth <= high)
    pick = int(rng.integers(candidates)) if result.best is None else result.best
    return float(run.regret(pick)), covered.mean(), covered[pick]


def reversed_prior(prior: Prior) -> Prior:
    """The worst candidates are promised to be the best, and the hardest tasks to be the easiest."""
    return replace(prior, odds=1 - np.asarray(prior.odds), broken=None)


def random_prior(run: RecordedRun, seed: int) -> Prior:
    """Bold predictions about candidates, tasks and likeness that have nothing to do with the outcomes."""
    rng = np.random.default_rng(seed)
    candidates, tasks = run.counts.shape
    logits = np.add.outer(rng.normal(0, 0.5, candidates), rng.normal(1, 2, tasks))
    return Prior(sigmoid(logits), embeddings=rng.standard_normal((candidates, 4)))


def _full_pass_regret(run: RecordedRun, seeds: int) -> float:
    rng = np.random.default_rng(0)
    rows, columns = np.meshgrid(*map(np.arange, run.counts.shape), indexing="ij")
    passes = np.array([np.nanmean(run.draw(rows, columns, rng), axis=1) for _ in range(seeds)])
    return float(run.regret((passes + 1e-9 * rng.random(passes.shape)).argmax(axis=1)).mean())
