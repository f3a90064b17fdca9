"""Stated confidences keep their promise. benchmarks/racing/honesty.py measures the rates at length."""

import numpy as np
import pytest

from flowodds import Race, race
from flowodds.racing import Prior
from flowodds.racing.model.cells import Cells
from flowodds.racing.outages import OutageWatch
from flowodds.racing.proof import Proof
from racing.simulated import Field, clear_field


def challenge(seed, truly, predicted, margin=0.0):
    """Against an incumbent that is recorded at 0.62 on 200 tasks."""
    rng = np.random.default_rng(seed)
    prior = Prior([0.62, predicted], uncertainty=[0.02, 0.02])
    contest = Race(range(2), range(200), budget=60, prior=prior, seed=seed)
    for task, place in enumerate(rng.permutation(200)):
        contest.record(0, task, place < 124)
    return contest.challenge(1, lambda candidate, task: rng.random() < truly, margin=margin)


@pytest.mark.parametrize(
    ("truly", "predicted", "margin"), [(0.48, 0.9, 0), (0.62, 0.7, 0), (0.57, 0.7, -0.02)]
)
def test_a_flattering_prediction_wins_no_confident_verdict(truly, predicted, margin):
    verdicts = [challenge(seed, truly, predicted, margin) for seed in range(20)]
    assert sum(verdict.wins and verdict.reason == "confident" for verdict in verdicts) <= 2


def test_a_damning_prediction_does_not_stop_a_better_challenger():
    verdict = challenge(0, 0.98, 0.1)
    assert (verdict.wins, verdict.reason) == (True, "confident")
    assert verdict.probability >= 0.9


def test_outcomes_on_chosen_tasks_prove_nothing():
    """The challenger solves 30 tasks, and just those are on record. The incumbent solves the other 70."""
    contest = Race(range(2), range(100), budget=200)

    def evaluate(candidate, task):
        return (task < 30) == (candidate == 1)

    for candidate, task in np.ndindex(2, 30):
        contest.record(candidate, task, evaluate(candidate, task))
    assert contest.result().confidence < 0.5
    verdict = contest.challenge(1, evaluate, incumbent=0)
    assert (verdict.wins, verdict.reason) == (False, "confident")


def test_twelve_noisy_tasks_seldom_stop_a_race_on_a_wrong_winner():
    def stops_wrongly(seed):
        rng = np.random.default_rng(seed)
        odds = np.linspace(0.5, 0.75, 6).tolist()
        result = race(odds, range(12), lambda p, _: rng.random() < p, budget=100, confidence=0.95, seed=seed)
        return result.reason == "confident" and result.best != 5

    assert sum(map(stops_wrongly, range(40))) <= 1


def test_fixed_outcomes_settle_even_a_slim_lead():
    table = np.tile(np.arange(30) % 2, (2, 1))
    table[1, 0] = 1
    result = race(range(2), range(30), lambda c, t: table[c, t], budget=300, confidence=0.99)
    assert (result.best, result.reason, result.confidence) == (1, "confident", 1)


def test_several_winners_are_proven_against_every_loser():
    field = Field([-2, 2, -2, 2], np.zeros(60))
    result = race(field.candidates, field.tasks, field, budget=240, top=2, confidence=0.95)
    assert (sorted(result.top), result.reason) == ([1, 3], "confident")
    assert result.confidence >= 0.95


def test_a_task_that_always_fails_does_not_hold_up_the_proof():
    field = clear_field()
    contest = Race(field.candidates, field.tasks, budget=100, backoff=0)
    verdict = contest.challenge(5, lambda c, t: np.nan if t % 5 == 0 else field(c, t), incumbent=0)
    assert (verdict.wins, verdict.reason) == (True, "confident")


def test_looking_after_every_outcome_stays_within_the_risk():
    def risk(seed):
        cells, rng = Cells(150), np.random.default_rng(seed)
        for (candidate, task), score in np.ndenumerate(rng.integers(2, size=(2, 150))):
            cells.add(candidate, task, float(score))
        return Proof(cells, OutageWatch(), np.arange(150)).risk(0, 1, 0.0)

    assert 0.03 < np.mean([risk(seed) <= 0.2 for seed in range(300)]) <= 0.2


def test_the_winner_of_a_long_optimizer_loop_is_not_flattered():
    def loop(seed):
        """No edit changes anything, so every lead is luck."""
        rng = np.random.default_rng(seed)
        odds = rng.beta(2, 2, 200)
        contest = Race([0], range(200), budget=0, seed=seed)
        for _ in range(20):
            contest.add([0] * 3)
            contest.extend(20)
            result = contest.run(lambda _, task: rng.random() < odds[task])
        winner = result.estimates[result.best]
        lead = winner.mean - np.mean([estimate.mean for estimate in result.estimates])
        return lead, winner.low <= odds.mean() <= winner.high

    lead, covered = np.mean([loop(seed) for seed in range(8)], axis=0)
    assert lead < 0.045
    assert covered > 0.8


def test_fast_successes_cannot_take_the_place_of_slow_failures():
    contest, rng, slow = (
        Race([0.5, 0.6], range(12), budget=120, confidence=0.95),
        np.random.default_rng(0),
        [],
    )
    while trials := contest.ask_batch(64 - len(slow)):
        for trial in trials:
            if (score := rng.random() < trial.candidate) or trial.candidate_index:
                contest.tell(trial, score)
            else:
                slow.append(trial)
    assert slow and len({trial.task for trial in slow}) == len(slow)
    assert contest.result().reason != "confident"
