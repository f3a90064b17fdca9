"""A wrong prediction may cost evaluations, and not the result."""

import numpy as np
import pytest

from flowodds import Race, Workflow, race
from flowodds.racing import Prior
from flowodds.racing.prior import describe_parts
from racing.simulated import Field


def workflow(number, with_step):
    nodes = [{"id": "solve", "prompt": f"Solve it in style {number}."}]
    nodes += [{"id": "run", "operator": "Programmer", "prompt": "Check it with code."}] * with_step
    return Workflow.from_dict({"nodes": nodes, "edges": [["solve", "run"]] * with_step})


@pytest.mark.parametrize("with_parts", [True, False])
def test_a_shared_step_that_fails_does_not_hide_the_two_without_it(with_parts):
    has_step = np.arange(17) < 15
    parts = describe_parts([workflow(*one) for one in enumerate(has_step.tolist())]) if with_parts else None
    odds = np.where(has_step, np.linspace(0.92, 0.94, 17), 0.8)
    prior = Prior(odds, uncertainty=np.full(17, 0.01), parts=parts)
    fields = [Field(np.where(has_step, -1.8, 1.5), np.zeros(50), seed) for seed in range(20)]
    picks = [
        race(f.candidates, f.tasks, f, budget=37, prior=prior, seed=n).best for n, f in enumerate(fields)
    ]
    assert np.mean(np.array(picks) >= 15) >= 0.9


def test_a_level_far_from_the_predicted_one_widens_the_doubt_about_the_untried():
    def untried_mean(predicted):
        contest = Race(range(9), range(40), budget=12, prior=Prior(np.full(9, predicted)))
        for candidate, task in np.ndindex(3, 30):
            contest.record(candidate, task, (task + candidate) % 7 == 0)
        return contest.result().estimates[8].mean

    # Near a score of 0 there is more room above than below, so more doubt is more hope.
    assert untried_mean(0.95) > untried_mean(0.15) + 0.015


def test_no_prediction_keeps_a_candidate_from_being_tried():
    """The predictions are right about all the others, so they earn ever more trust."""
    abilities = np.linspace(-2, 1, 10)
    prior = Prior(np.append(0, 1 / (1 + np.exp(-abilities[1:]))))
    abilities[0] = 4
    fields = [Field(abilities, np.zeros(100), seed) for seed in range(10)]
    picks = [
        race(f.candidates, f.tasks, f, budget=150, prior=prior, seed=n).best for n, f in enumerate(fields)
    ]
    assert picks.count(0) >= 9
