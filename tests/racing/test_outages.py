import math
import random

import pytest

from flowodds import Race, race
from flowodds.racing import OutageError
from racing.simulated import clear_field


@pytest.mark.parametrize("failure", [math.nan, math.inf, -0.1, 1.5, None, "1", [1], TimeoutError()])
def test_a_candidate_that_keeps_failing_is_set_aside_and_never_scored(failure):
    def evaluate(candidate, task):
        if candidate != 0:
            return 0.0
        if isinstance(failure, Exception):
            raise failure
        return failure

    result = race(range(3), range(30), evaluate, budget=40)
    faulty = result.estimates[0]
    assert (faulty.status, faulty.measurements, faulty.measured_mean) == ("set aside", 0, None)
    assert 3 <= faulty.outages <= 6
    assert (result.best != 0, result.spent) == (True, 40)


def test_a_leader_that_starts_failing_cannot_win():
    field = clear_field()

    def evaluate(candidate, task):
        if candidate == 5 and len(field.calls) > 60:
            raise ConnectionError
        return field(candidate, task)

    result = race(field.candidates, field.tasks, evaluate, budget=200)
    assert result.estimates[5].status == "set aside"
    assert (result.best != 5, result.reason) == (True, "budget")


def test_a_dead_service_stops_the_race_and_keeps_what_was_measured():
    field, quota = clear_field(), ConnectionError("quota")

    def evaluate(candidate, task):
        if len(field.calls) >= 70:
            raise quota
        return field(candidate, task)

    with pytest.warns(RuntimeWarning, match="quota"):
        result = race(field.candidates, field.tasks, evaluate, budget=500)
    assert (result.reason, result.cause, result.best) == ("outage", quota, 5)
    assert result.spent < 85
    assert sum(e.measurements for e in result.estimates) == 70
    assert {e.status for e in result.estimates} == {"racing"}


@pytest.mark.parametrize(("candidates", "tasks"), [(1, 1), (2, 1), (30, 40)])
def test_a_bug_in_evaluate_is_raised_with_its_cause(candidates, tasks):
    with pytest.raises(OutageError, match="KeyError") as caught:
        race(range(candidates), range(tasks), lambda c, t: {}["answer"], budget=500)
    assert isinstance(caught.value.__cause__, KeyError)
    assert caught.value.result.best is None
    assert caught.value.result.spent <= 12


def test_the_race_goes_on_once_the_service_is_back():
    field = clear_field()
    contest = Race(field.candidates, field.tasks, budget=120)
    with pytest.warns(RuntimeWarning, match="nan"):
        assert contest.run(lambda c, t: math.nan).reason == "outage"
    result = contest.run(field)
    assert (result.best, result.reason, result.cause) == (5, "budget", None)


@pytest.mark.parametrize("seed", range(5))
def test_a_flaky_service_costs_budget_but_not_the_winner(seed):
    field, rng = clear_field(seed), random.Random(seed)
    result = race(
        field.candidates,
        field.tasks,
        lambda c, t: math.nan if rng.random() < 0.2 else field(c, t),
        budget=300,
    )
    assert (result.best, result.reason) == (5, "budget")


def test_tasks_that_always_fail_are_dropped_and_blamed_on_nobody():
    field, failures = clear_field(), []

    def evaluate(candidate, task):
        if task % 4 == 0:
            failures.append(task)
            raise KeyError("no reference answer")
        return field(candidate, task)

    result = race(field.candidates, field.tasks, evaluate, budget=300)
    assert result.best == 5
    assert {e.status for e in result.estimates} == {"racing"}
    assert max(map(failures.count, failures)) <= 3


def test_an_interrupt_is_not_an_outage():
    def evaluate(candidate, task):
        raise KeyboardInterrupt

    contest = Race(range(2), range(5), budget=3)
    with pytest.raises(KeyboardInterrupt):
        contest.run(evaluate)
    assert contest.run(lambda c, t: 1).evaluations == 3


def test_a_win_over_one_that_outages_set_aside_is_not_confident():
    def evaluate(chance, task):
        return None if chance == 0.9 else chance

    with pytest.warns(RuntimeWarning, match=r"set aside candidates \[0\]"):
        result = race([0.9, 0.2], range(60), evaluate, budget=80, confidence=0.95, backoff=0)
    assert (result.best, result.reason, result.confidence) == (1, "exhausted", 0)
    contest = Race([0.9, 0.2], range(60), budget=80, backoff=0)
    for challenger in (1, 1, 0):  # The first sets it aside.
        with pytest.warns(RuntimeWarning, match=r"set aside candidates \[0\]"):
            assert contest.challenge(challenger, evaluate).reason == "exhausted"
