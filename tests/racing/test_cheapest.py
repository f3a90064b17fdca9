import numpy as np
import pytest

from flowodds import Outcome, Race, Scorer, Workflow, race
from flowodds.errors import InputError
from flowodds.racing import Prior
from flowodds.racing.expenses import Expenses, list_prices

# (score, cost). The second is nearly as good as the first, and the last two are dear or poor.
OFFERS = [(0.9, 10), (0.85, 1), (0.86, 30), (0.2, 0.1)]


def offered(offer, task):
    return Outcome(offer[0], cost=offer[1])


def solver(model, calls=1):
    nodes = [{"id": f"n{number}", "prompt": "Solve it.", "model": model} for number in range(calls)]
    return Workflow.from_dict({"nodes": nodes, "edges": [[f"n{n}", f"n{n + 1}"] for n in range(calls - 1)]})


@pytest.mark.parametrize(("tolerance", "winner"), [(0.01, 0), (0.1, 1), (0.9, 3)])
def test_finds_the_cheapest_within_the_tolerance(tolerance, winner):
    assert race(OFFERS, range(40), offered, budget=120, prefer="cheapest", tolerance=tolerance).best == winner


def test_spends_on_the_cheap_contender_and_not_on_ranking_the_dear():
    offers = [(0.8, 10), (0.8, 11), (0.8, 12), (0.8, 13), (0.7, 1)]

    def runs(prefer):
        result = race(offers, range(200), offered, budget=200, prefer=prefer, tolerance=0.1)
        return result.estimates[4].measurements

    assert runs("cheapest") > 1.5 * runs("best")


def test_stops_once_the_pick_is_shown_to_be_within_the_tolerance():
    result = race(OFFERS, range(200), offered, budget=800, prefer="cheapest", tolerance=0.2, confidence=0.9)
    assert (result.best, result.reason) == (1, "confident")


def test_without_costs_in_the_outcomes_list_prices_or_the_callers_decide():
    workflows = [solver("gpt-4o"), solver("gpt-4o-mini", calls=3), solver("gpt-4o-mini")]
    options = {"budget": 30, "prefer": "cheapest", "tolerance": 0.2}
    assert race(workflows, range(20), lambda w, t: 0.7, **options).best == 2
    assert race(workflows, range(20), lambda w, t: 0.7, prior=Prior(costs=[2, 1, 3]), **options).best == 1
    assert race([1, 0.5, 0.8], range(20), lambda c, t: 0.7, cost=lambda c, t: c, **options).best == 1


def test_list_prices_count_calls_and_leave_out_what_is_no_workflow():
    one, three, unpriced, other = list_prices(
        [solver("gpt-4o"), solver("gpt-4o", 3), solver("mine"), 7], None
    )
    assert (three, unpriced) == pytest.approx((3 * one, one))
    assert np.isnan(other)


def test_measured_costs_replace_guesses_and_set_their_unit():
    expenses = Expenses()
    expenses.add(4, np.array([1, 4, np.nan, 2]))
    expenses.observe(0, 0, 0.5, None)
    assert expenses.expected().tolist() == [0.5, 2, 1, 1]


@pytest.mark.parametrize("options", [{"prefer": "fastest"}, {"prefer": "cheapest", "top": 2}])
def test_a_preference_that_cannot_be_met_is_refused(options):
    with pytest.raises(InputError, match="prefer"):
        Race(range(3), range(3), budget=1, **options)


def test_prices_in_a_race_come_from_the_scorers_own_table():
    field = [solver(name) for name in ("gpt-4o-mini", "gpt-4o")]
    scorer = Scorer.load(llms={"gpt-4o": {"usd_in": 0.001, "usd_out": 0.001}})
    result = race(field, ["Why?"], lambda *_: 1, budget=4, prefer="cheapest", tolerance=0.9, scorer=scorer)
    assert result.best == 1
