import errno
import math
import os

import pytest

from flowodds import Outcome, Race, race
from flowodds.errors import StorageError
from flowodds.racing import OutageError
from flowodds.readers import load_dataset
from flowodds.storage.journal import Journal

OFFERS = {"dear": (0.9, 8.0), "poor and dear": (0.2, 3.0), "cheap": (0.4, 0.5), "middling": (0.7, 2.0)}


def offer(candidate, task):
    score, cost = OFFERS[candidate]
    return Outcome(score, cost, seconds=cost / 4)


def test_costs_reach_the_estimates_the_frontier_the_journal_and_the_import(tmp_path):
    options = {"budget": 40, "repeats": 1, "journal": tmp_path / "race.jsonl"}
    result = race(OFFERS, range(10), offer, **options)
    assert [(e.cost, e.seconds) for e in result.estimates] == [(8, 2), (3, 0.75), (0.5, 0.125), (2, 0.5)]
    assert (result.frontier, result.spent) == ((2, 3, 0), 40)
    assert race(OFFERS, range(10), pytest.fail, **options) == result
    assert {(o.score, o.cost) for o in load_dataset(options["journal"]).outcomes} == set(OFFERS.values())


def test_bare_scores_have_no_cost_and_no_frontier():
    result = race(range(2), range(3), lambda c, t: 1, budget=6)
    assert ({(e.cost, e.seconds) for e in result.estimates}, result.frontier) == ({(None, None)}, ())


def test_a_cost_budget_is_charged_what_outcomes_report():
    result = race([0], range(99), lambda c, t: Outcome(1, 0.25), budget=3, cost=lambda c, t: 1)
    assert (result.evaluations, result.spent) == (9, 2.25)


def test_a_repeated_task_weighs_no_more_in_the_cost():
    contest = Race([0], range(2), budget=1)
    for task, cost in [(0, 1), (0, 1), (0, 1), (1, 5)]:
        contest.record(0, task, Outcome(1, cost))
    contest.tell(contest.ask(), Outcome(1, seconds=7))
    assert (contest.result().estimates[0].cost, contest.result().estimates[0].seconds) == (3, 7)


@pytest.mark.parametrize("cost", [-1, math.nan, math.inf, "3"])
def test_a_bad_cost_warns_and_keeps_the_score(tmp_path, cost):
    with pytest.warns(RuntimeWarning, match="cost must be"):
        result = race([0], [0], lambda c, t: Outcome(1, cost), budget=1, journal=tmp_path / "j")
    assert (result.estimates[0].measured_mean, result.estimates[0].cost) == (1, None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("given", "taken"), [(1.0000001, 1), (-1e-9, 0)])
def test_rounding_is_accepted(tmp_path, given, taken):
    result = race([0], [0], lambda c, t: given, budget=1, journal=tmp_path / "j")
    assert result.estimates[0].measured_mean == taken


def test_another_scale_is_an_outage_that_warns_at_once_and_is_not_waited_out(monkeypatch):
    contest = Race([0], range(9), budget=9)
    with pytest.warns(RuntimeWarning, match="gave 87.*rescale"):
        contest.tell(contest.ask(), 87)
    assert contest.result().estimates[0].outages == 1
    monkeypatch.setattr("flowodds.racing.driver.backoff_seconds", pytest.fail)
    with pytest.warns(RuntimeWarning), pytest.raises(OutageError, match="87"):
        race([0], range(9), lambda c, t: 87, budget=9)


@pytest.mark.parametrize("workers", [1, 4])
def test_a_full_disk_names_the_file_stops_spending_and_loses_nothing(tmp_path, monkeypatch, workers):
    path, calls = tmp_path / "race.jsonl", []

    def fsync(descriptor):
        if len(calls) >= 6:
            raise OSError(errno.ENOSPC, "No space left on device")

    with Race(range(3), range(20), budget=30, journal=path) as contest:
        monkeypatch.setattr(os, "fsync", fsync)
        with pytest.raises(StorageError, match=r"race\.jsonl.*No space.*not in it: [1-4]") as caught:
            contest.run(lambda c, t: calls.append(t) or 1, workers=workers)
        assert caught.value.errno == errno.ENOSPC
        assert caught.value.result.evaluations == len(calls) < 6 + workers
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        contest.run(lambda c, t: calls.append(t) or 1)
    with Journal(path) as journal:
        assert len(journal.entries()) == len(calls) == 30
