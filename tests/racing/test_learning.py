"""What the model learns, on simulated fields."""

import numpy as np
import pytest

from flowodds import Race, Scorer, Workflow, race
from flowodds.checks import UnreadableError
from flowodds.racing import Prior
from racing.simulated import Field, spread_field


def test_task_difficulty_cancels():
    contest = Race(range(8), range(40), budget=0)
    for reference in range(2, 8):
        for task in range(40):
            contest.record(reference, task, task < 20)
    for task in range(20):
        contest.record(0, task, task < 16)
        contest.record(1, task + 20, task < 6)
    on_easy, on_hard = contest.result().estimates[:2]
    assert on_easy.measured_mean > on_hard.measured_mean
    assert on_easy.mean < on_hard.mean


def test_prefers_tasks_that_split_the_candidates():
    rng = np.random.default_rng(0)
    field = Field(rng.normal(0, 0.5, 30), np.where(np.arange(100) < 50, 0, 9))

    def share_on_telling_tasks(prior):
        field.calls.clear()
        race(field.candidates, field.tasks, field, budget=200, prior=prior)
        return np.mean([task < 50 for _, task in field.calls])

    unaided = share_on_telling_tasks(None)
    assert unaided > 0.6  # Half of the tasks tell, and a quarter of the choices are left to chance.
    assert share_on_telling_tasks(Prior(np.tile(field.odds.mean(axis=0), (30, 1)))) > max(unaided, 0.8)


@pytest.mark.parametrize("score", [0, 0.1, 0.5, 1])
def test_a_few_outcomes_set_the_level_of_the_field(score):
    result = race(["a", "b", "c"], range(50), lambda c, t: score, budget=12)
    winner = result.estimates[result.best]
    assert winner.low <= winner.mean == pytest.approx(score, abs=0.08)


def test_trust_follows_how_well_predictions_hold():
    field = spread_field(candidates=30)

    def trust(prior):
        return race(field.candidates, field.tasks, field, budget=400, prior=prior).trust

    assert trust(Prior(field.odds)) > 1.3  # Exact predictions earn about 1 / TRUST.
    assert trust(Prior(1 - field.odds)) < 0
    assert trust(None) is None


def test_good_predictions_help_and_reversed_ones_are_overcome():
    def regret(budget, make_prior):
        fields = [spread_field(seed, candidates=30) for seed in range(8)]
        picks = [race(f.candidates, f.tasks, f, budget=budget, prior=make_prior(f)).best for f in fields]
        return np.mean([field.regret(pick) for field, pick in zip(fields, picks, strict=True)])

    assert regret(40, lambda field: Prior(field.odds)) < regret(40, lambda field: None) / 2
    assert regret(360, lambda field: Prior(1 - field.odds)) < 0.02


def test_similar_candidates_share_evidence():
    family = np.arange(12) % 3
    field = Field(np.array([1.5, 0, -1.5])[family], np.zeros(30))

    def gap(prior):
        contest = Race(field.candidates, field.tasks, budget=0, prior=prior)
        for candidate in range(9):
            for task in field.tasks:
                contest.record(candidate, task, field.table[candidate, task])
        estimates = contest.result().estimates
        return estimates[9].mean - estimates[11].mean

    assert abs(gap(None)) < 1e-6
    assert gap(Prior(embeddings=np.eye(3)[family])) > 0.15


def test_with_a_scorer_workflows_that_share_a_node_share_evidence():
    def pair(planner, solver):
        nodes = [{"id": "a", "role": "plan", "model": planner}, {"id": "b", "role": "solve", "model": solver}]
        return Workflow.from_dict({"nodes": nodes, "edges": [["a", "b"]]})

    solvers = ["good", "bad", "fair"]
    workflows = [pair(f"planner{number}", solver) for number in range(5) for solver in solvers]
    field = Field(np.tile([1.5, -1.5, 0], 5), np.zeros(30))
    contest = Race(workflows, [f"{task} + 1?" for task in field.tasks], budget=0, scorer=Scorer.load())
    for candidate in range(12):
        for task in field.tasks:
            contest.record(candidate, task, field.table[candidate, task])
    with_good, with_bad, _ = contest.result().estimates[12:]
    assert with_good.mean > with_bad.mean + 0.08


def test_intervals_cover_the_truth_without_being_vacuous():
    covered, widths = [], []
    for seed in range(20):
        field = spread_field(seed, tasks=100)
        result = race(field.candidates, field.tasks, field, budget=150, seed=seed)
        covered += [e.low <= truth <= e.high for e, truth in zip(result.estimates, field.truth, strict=True)]
        widths.append(result.estimates[result.best].high - result.estimates[result.best].low)
    assert np.mean(covered) >= 0.85
    assert np.mean(widths) < 0.25


def test_many_outcomes_give_an_estimate_finer_than_the_grid():
    field = Field([0.0, 0.13, -0.5], np.random.default_rng(0).normal(0, 1.5, 4000))
    contest = Race(field.candidates, field.tasks, budget=0)
    for candidate in field.candidates:
        for task in range(2000):
            contest.record(candidate, task, field.table[candidate, task])
    for estimate, truth in zip(contest.result().estimates, field.truth, strict=True):
        assert estimate.low <= truth <= estimate.high < estimate.low + 0.08


def test_a_large_field_is_searched_beyond_the_shortlist():
    abilities = np.full(600, -3.0)
    abilities[::50] = 3
    field = Field(abilities, np.zeros(30))
    assert abilities[race(field.candidates, field.tasks, field, budget=500).best] == 3


def test_a_candidate_that_fails_only_easy_tasks_is_found_out():
    def is_found_out(seed):
        table = np.random.default_rng(seed).random((4, 250)) < 0.5
        table[:3, :100] = True
        table[3] = (np.arange(250) >= 100) & (np.arange(250) % 4 > 0)
        contest = Race(range(4), range(250), budget=80, repeats=1, seed=seed)
        for candidate, task in np.ndindex(3, 250):
            contest.record(candidate, task, table[candidate, task])
        return contest.run(lambda candidate, task: table[candidate, task]).best < 3

    found = [is_found_out(seed) for seed in range(20)]
    assert found[0]
    assert sum(found) >= 17


def test_a_near_tie_goes_to_the_better_measured_but_a_clear_lead_does_not():
    def result(extra_wins):
        contest = Race(range(2), range(200), budget=0)
        for task in range(200):
            contest.record(0, task, task % 2)
        for task in range(20):
            contest.record(1, task, task % 2 or task < 2 * extra_wins)
        return contest.result()

    close = result(1)
    assert close.estimates[1].mean > close.estimates[0].mean
    assert close.best == 0
    assert result(10).best == 1


class PartlyBlind:
    def score(self, candidates, tasks):
        if unread := {place: "unknown kind" for place, one in enumerate(candidates) if one > 0.8}:
            raise UnreadableError(unread)
        return [[one] * len(tasks) for one in candidates]


def test_source_that_cannot_be_read_races_without_a_prediction():
    for field in ([0.2, 0.9, 0.4], [0.85, 0.99]):
        result = race(field, range(20), lambda one, task: one, budget=40, scorer=PartlyBlind())
        assert result.best == 1
        assert [one.predicted is None for one in result.estimates] == [one > 0.8 for one in field]
