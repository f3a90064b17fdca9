import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowodds import CandidateCrash, Race, race
from flowodds.errors import InputError
from flowodds.racing import Prior
from racing.simulated import Field, clear_field


def test_batches_are_spread_out_and_may_be_told_in_any_order():
    field = clear_field()
    contest = Race(field.candidates, field.tasks, budget=130, repeats=1)
    while trials := contest.ask_batch(16):
        assert len(trials) < 16 or len({trial.candidate for trial in trials}) > 1
        for trial in reversed(trials):
            contest.tell(trial, field(trial.candidate, trial.task))
    assert len(set(field.calls)) == len(field.calls) == 130
    assert contest.result().best == 5


def test_pending_trials_hold_budget_until_cancelled():
    contest = Race(range(3), range(9), budget=2)
    first, second = contest.ask_batch(5)
    assert contest.ask() is None
    contest.cancel(first)
    assert contest.ask() is not None
    contest.tell(second, 1)
    assert contest.spent == 1
    for used in (first, second):
        with pytest.raises(InputError, match="already told or cancelled"):
            contest.tell(used, 1)


def test_a_late_entrant_can_win():
    field = clear_field()
    contest = Race([], field.tasks, budget=60)
    assert contest.ask() is None
    assert contest.result().best is None
    contest.add(range(5))
    contest.run(field)
    assert contest.add([5, 6, 7], prior=Prior([0.5] * 3, embeddings=np.eye(3))) == range(5, 8)
    contest.extend(60)
    result = contest.run(field)
    assert (result.best, result.spent) == (5, 120)


def test_recorded_outcomes_are_free_and_are_not_bought_again():
    field = clear_field()
    contest = Race(field.candidates, field.tasks, budget=40, repeats=1)
    for task in field.tasks:
        contest.record(5, task, field.table[5, task])
    assert (contest.spent, contest.result().best) == (0, 5)
    contest.run(field)
    assert all(candidate != 5 for candidate, _ in field.calls)
    with pytest.raises(InputError, match="between 0 and 1"):
        contest.record(0, 0, math.nan)
    with pytest.raises(InputError, match="index"):
        contest.record(8, 0, 1)


def test_a_challenge_stops_when_clear_and_touches_only_the_pair():
    field = clear_field()
    contest = Race(field.candidates, field.tasks, budget=1000)
    won = contest.challenge(5, field, incumbent=0)
    assert (won.wins, won.reason) == (True, "confident")
    assert won.spent == len(field.calls) < 60
    assert {candidate for candidate, _ in field.calls} == {0, 5}
    lost = contest.challenge(1, field)
    assert (lost.wins, lost.incumbent.index) == (False, 5)
    assert contest.beats(5, 1) > 0.9 > contest.beats(5, 1, margin=0.9)


def test_a_challenge_keeps_to_its_own_budget_and_a_broken_challenger_costs_nothing():
    contest = Race(range(3), range(50), budget=1000, prior=Prior(broken=[False, False, True]))
    tied = contest.challenge(1, lambda c, t: t % 2, incumbent=0, budget=10)
    assert (tied.spent, tied.reason) == (10, "budget")
    broken = contest.challenge(2, lambda c, t: 1)
    assert (broken.wins, broken.spent) == (False, 0)


def test_the_last_one_standing_is_measured_before_it_wins():
    contest = Race(range(2), range(9), budget=9, prior=Prior(broken=[True, False]))
    result = contest.run(lambda c, t: 1, among=[0, 1])
    assert (result.best, result.spent, result.reason) == (1, 1, "confident")


def test_expected_scores_carry_a_tasks_difficulty_to_other_candidates():
    contest = Race(range(5), ["easy", "hard", "unseen"], budget=0)
    for candidate in range(4):
        contest.record(candidate, 0, 1)
        contest.record(candidate, 1, 0)
    easy, hard, unseen = contest.expected_scores(4)
    assert hard < 0.25 < unseen < easy


def test_a_cost_budget_is_spent_to_the_last_cent():
    result = race(range(4), range(30), lambda c, t: c / 4, budget=3.0, cost=lambda c, t: 0.1)
    assert (result.evaluations, result.reason) == (30, "budget")
    assert 2.999 < result.spent <= 3


def test_a_candidate_that_costs_too_much_is_passed_over():
    field = Field([0, 0, 3], np.zeros(30))
    result = race(field.candidates, field.tasks, field, budget=20, cost=lambda c, t: 50 if c == 2 else 1)
    assert (result.spent, result.estimates[2].measurements) == (20, 0)
    assert result.best != 2


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(budget=st.floats(0, 40), seed=st.integers(0, 2**32), priced=st.booleans(), tasks=st.integers(1, 8))
def test_no_sequence_of_calls_exceeds_the_cap(budget, seed, priced, tasks):
    rng = random.Random(seed)
    cost = (lambda candidate, task: 0.3 + (candidate * 7 + task) % 4) if priced else None
    contest = Race(range(rng.randint(1, 4)), range(tasks), budget=budget, cost=cost, top=rng.randint(1, 3))
    pending, paid = [], 0.0
    for _ in range(40):
        action = rng.random()
        if action < 0.4:
            pending += contest.ask_batch(rng.randint(1, 6))
        elif action < 0.48:
            contest.add([len(contest.candidates)])
        elif pending:
            trial = pending.pop(rng.randrange(len(pending)))
            if action < 0.55:
                contest.cancel(trial)
                continue
            actual = trial.reserved * (rng.random() if priced else 1)
            outcome = rng.choice([0, 1, 0.4, math.nan, OSError(), CandidateCrash()])
            contest.tell(trial, outcome, cost=actual)
            paid += actual
        assert paid + sum(trial.reserved for trial in pending) <= budget + 1e-9
    assert contest.result().spent == pytest.approx(paid)
