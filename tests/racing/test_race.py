import threading
from types import SimpleNamespace

import numpy as np
import pytest

from flowodds import CandidateCrash, Race, race
from flowodds.errors import InputError
from flowodds.findings import Finding
from flowodds.racing import Prior
from racing.simulated import Field, clear_field, spread_field


def test_finds_a_clear_winner_and_accounts_for_every_call():
    field = clear_field()
    result = race(field.candidates, field.tasks, field, budget=100)
    assert (result.best, result.reason) == (5, "budget")
    assert result.spent == len(field.calls) == sum(e.measurements for e in result.estimates) == 100
    assert all(0 <= e.low <= e.mean <= e.high <= 1 for e in result.estimates)


def test_evaluate_is_given_the_callers_own_objects():
    candidates, tasks, seen = [{"n": 1}, {"n": 2}], [object(), "text"], []
    race(candidates, tasks, lambda c, t: seen.append((c, t)) or 1, budget=4)
    assert len(seen) == 4
    assert all(any(c is own for own in candidates) and any(t is own for own in tasks) for c, t in seen)


def test_the_seed_alone_decides_the_course():
    def course(seed, inspect=False):
        field = spread_field()
        contest = Race(field.candidates, field.tasks, budget=80, seed=seed)
        while trial := contest.ask():
            contest.tell(trial, field(trial.candidate, trial.task))
            if inspect:
                contest.result()
        return field.calls

    assert course(1) == course(1, inspect=True) != course(2)


def test_stops_early_at_the_stated_confidence():
    field = clear_field()
    result = race(field.candidates, field.tasks, field, budget=5000, confidence=0.95)
    assert (result.best, result.reason) == (5, "confident")
    assert result.confidence >= 0.95
    assert result.spent < 200


def test_with_one_repeat_every_pair_runs_once_and_the_best_wins():
    field = spread_field(3, candidates=5, tasks=20)
    result = race(field.candidates, field.tasks, field, budget=10_000, repeats=1)
    assert result.reason == "exhausted"
    assert len(set(field.calls)) == len(field.calls) == 100
    assert field.regret(result.best) == 0


def test_stops_repeating_outcomes_that_never_change():
    field = spread_field(candidates=6, tasks=40)
    result = race(field.candidates, field.tasks, field, budget=10_000)
    assert result.reason == "exhausted"
    assert result.spent <= 240 + 110
    assert [e.mean for e in result.estimates] == pytest.approx(field.truth, abs=0.002)


def test_repeats_separate_noisy_candidates_on_few_tasks():
    rng = np.random.default_rng(0)
    result = race([0.3, 0.8, 0.4], ["a", "b", "c"], lambda p, _: rng.random() < p, budget=200, repeats=50)
    assert result.best == 1
    assert result.estimates[1].mean == pytest.approx(0.8, abs=0.12)


def test_partial_credit_tells_close_candidates_apart():
    eases = np.random.default_rng(0).uniform(0.2, 0.7, 50)
    result = race([0, 0.04, 0.1, 0.02], eases.tolist(), lambda skill, ease: ease + skill, budget=80)
    assert result.best == 2


def test_top_k():
    field = Field([-2, 2, -2, 2.5, -2, -2, 2.2, -2], np.zeros(60))
    result = race(field.candidates, field.tasks, field, budget=150, top=3)
    assert sorted(result.top) == [1, 3, 6]
    assert result.best == result.top[0]


def test_a_crash_scores_zero():
    def evaluate(candidate, task):
        if candidate == "crashes":
            raise CandidateCrash("NameError")
        return 0.5

    result = race(["crashes", "works"], range(20), evaluate, budget=20)
    assert result.best == 1
    assert (result.estimates[0].measured_mean, result.estimates[0].outages) == (0, 0)


class StubScorer:
    def __init__(self, broken):
        self.broken = broken

    def predict(self, candidates, tasks):
        error = (Finding("error", "syntax", "does not parse"),)
        return SimpleNamespace(
            odds=np.array([[0 if c in self.broken else 0.5] * len(tasks) for c in candidates]),
            uncertainty=np.full(len(candidates), 0.05),
            embeddings=np.eye(len(candidates)),
            findings=[error if c in self.broken else () for c in candidates],
        )


def test_spends_nothing_on_certain_errors_unless_there_are_no_others():
    field = clear_field()
    result = race(field.candidates, field.tasks, field, budget=60, scorer=StubScorer({0, 5}))
    assert not {0, 5} & {candidate for candidate, _ in field.calls}
    assert result.estimates[5].status == "broken"
    result = race(field.candidates, field.tasks, field, budget=100, scorer=StubScorer(set(range(8))))
    assert result.best == 5


def test_a_prediction_wins_only_when_nothing_was_measured():
    prior = Prior([0.2, 0.99, 0.3])
    assert race(["a", "b", "c"], range(9), lambda c, t: 0, budget=0, prior=prior).best == 1
    result = race(["a", "b", "c"], range(9), lambda c, t: 0, budget=1, prior=prior)
    assert result.estimates[result.best].measurements == 1


def test_workers_run_at_once_within_the_cap():
    field, together = clear_field(), threading.Barrier(4, timeout=30)
    first_four = iter(range(4))

    def evaluate(candidate, task):
        if next(first_four, None) is not None:
            together.wait()
        return field(candidate, task)

    result = race(field.candidates, field.tasks, evaluate, budget=101, workers=4)
    assert (result.best, result.spent, len(field.calls)) == (5, 101, 101)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workflows": []}, "at least one workflow"),
        ({"tasks": []}, "at least one task"),
        ({"tasks": "one task"}, "must be a list"),
        ({"budget": -1}, "budget"),
        ({"budget": float("nan")}, "budget"),
        ({"confidence": 95}, "confidence"),
        ({"top": 0}, "top"),
        ({"workers": 0}, "workers"),
        ({"evaluate": None}, "function"),
        ({"cost": lambda c, t: -1}, "cost"),
        ({"prior": Prior([0.5])}, "2 candidates"),
        ({"prior": Prior([0.5, float("nan")])}, "NaN"),
        ({"prior": Prior([[0.5] * 3] * 2)}, "3 tasks"),
        ({"prior": Prior([0.5, 70])}, "between 0 and 1"),
        ({"cost": 0.01}, "cost must be a function"),
        ({"prior": np.array([0.2, 0.8])}, "must be a Prior"),
    ],
)
def test_bad_arguments_are_named(options, message):
    arguments = {"workflows": [0, 1], "tasks": [0, 1], "evaluate": lambda c, t: 1, "budget": 5}
    with pytest.raises(InputError, match=message):
        race(**{**arguments, **options})


@pytest.mark.parametrize("margin", [5, float("nan"), "0.02"])
def test_a_challenge_refuses_a_margin_that_is_no_share(margin):
    with pytest.raises(InputError, match="margin"):
        Race([0, 1], [0, 1], budget=5).challenge(1, pytest.fail, margin=margin)
