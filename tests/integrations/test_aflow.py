import asyncio
import json
from collections import Counter
from types import SimpleNamespace

import openai
import pytest
from openai.types.chat import ChatCompletion

from flowodds.errors import InputError
from flowodds.racing import OutageError
from flowodds_search.integrations.aflow import RacingEvaluation
from flowodds_search.integrations.aflow.bench import problem_text
from integrations.aflow_double import Optimizer
from integrations.doubles import OpinionatedScorer

REQUEST = SimpleNamespace(headers={})


def solves(count):
    return lambda number: "right" if number < count else "wrong"


def raises(error):
    def player(number):
        raise error

    return player


def refusal(status, message="refused"):
    response = SimpleNamespace(status_code=status, request=REQUEST, headers={}, history=[], next_request=None)
    return openai.APIStatusError(message, response=response, body={"message": message})


def wrapped(error):
    (outer := RuntimeError("gave up retrying")).__cause__ = error
    return outer


def install(optimizer, **options):
    optimizer.evaluation_utils = RacingEvaluation(
        optimizer, **{"round_budget": 24, "concurrency": 4, **options}
    )
    return optimizer.evaluation_utils


def results(optimizer):
    return {entry["round"]: entry for entry in optimizer.load_results(optimizer.folder)}


@pytest.fixture
def optimizer(tmp_path):
    install(optimizer := Optimizer(tmp_path))
    return optimizer


@pytest.mark.parametrize("scorer", [None, OpinionatedScorer(lambda prompt: 0.5)])
def test_rounds_are_raced_within_their_budget_and_the_best_wins(optimizer, scorer):
    evaluation, spent = install(optimizer, scorer=scorer), []
    for count in (20, 2, 36, 24):
        before = len(optimizer.calls)
        score = optimizer.play(solves(count))
        assert score == results(optimizer)[len(spent) + 1]["score"]
        spent.append(len(optimizer.calls) - before)
    assert max(spent) <= 24
    assert sum(spent[1:]) < 3 * 24, "no duel ended early"
    assert evaluation.finish() == 3
    assert sum(spent) < len(optimizer.calls) == evaluation.result().spent <= 4 * 24
    saved, runs = results(optimizer), Counter(number for number, _ in optimizer.calls)
    assert max(saved.values(), key=lambda entry: entry["score"])["round"] == 3
    for number, entry in saved.items():
        assert entry["flowodds"]["measurements"] == runs[number]
        assert (entry["avg_cost"], entry["total_cost"]) == pytest.approx((0.01, runs[number] / 100))


def test_a_broken_round_scores_0_unrun_and_logs_why(optimizer):
    optimizer.play(solves(20))
    before = len(optimizer.calls)
    assert optimizer.play(solves(40), prompt="MISSING") == 0
    assert len(optimizer.calls) == before
    assert results(optimizer)[2]["flowodds"]["status"] == "broken"
    assert "MISSING" in json.loads((optimizer.folder / "round_2/log.json").read_text())[0]["error"]
    assert optimizer.evaluation_utils.finish() == 1
    assert {number for number, _ in optimizer.calls} == {1}


@pytest.mark.parametrize("player", [raises(KeyError("response")), raises(refusal(400)), None])
def test_a_rounds_own_crash_is_a_score(optimizer, player):
    optimizer.play(solves(30))
    assert optimizer.play(player) < 0.4
    crashed = optimizer.evaluation_utils.result().estimates[1]
    assert (crashed.measured_mean, crashed.outages) == (0, 0)


@pytest.mark.parametrize("error", [refusal(429), wrapped(openai.APIConnectionError(request=REQUEST))])
def test_an_outage_is_no_score_and_the_search_recovers(optimizer, error):
    optimizer.play(solves(20))
    optimizer.players[1] = raises(error)
    with pytest.raises(OutageError, match="round 2 has no score"):
        optimizer.play(raises(error))
    assert list(results(optimizer)) == [1]
    assert not list((optimizer.folder / "round_2").glob("*.csv"))
    optimizer.players.update({1: solves(20), 2: solves(40)})
    optimizer.play(solves(10))
    assert optimizer.evaluation_utils.finish(60) == 2


def error_inside_a_200(number):
    response = ChatCompletion.construct(error={"code": 502, "message": "The provider is unavailable"})
    return response.usage.prompt_tokens


@pytest.mark.parametrize(
    "player",
    [
        raises(refusal(400, "Your credit balance is too low")),
        raises(refusal(402, "Pay first")),
        raises(wrapped(refusal(422, "Insufficient balance"))),
        error_inside_a_200,
    ],
    ids=["400", "402", "422", "200"],
)
def test_billing_failures_and_errors_inside_a_200_are_outages(optimizer, player):
    with pytest.raises(OutageError, match="round 1 has no score"):
        optimizer.play(player)
    assert not results(optimizer)


@pytest.mark.parametrize("status", [400, 403])
def test_one_moderated_problem_is_no_score_and_ends_nothing(optimizer, status):
    def player(number):
        if number == optimizer.calls[0][1]:
            raise refusal(status, "Your input was flagged by moderation")
        return "right"

    optimizer.play(player)
    optimizer.play(player)
    first, second = optimizer.evaluation_utils.result().estimates
    assert first.outages and first.measurements > 20
    assert first.measured_mean == second.measured_mean == 1


def test_an_outage_that_a_retry_gets_past_is_a_score(optimizer):
    def flaky(number):
        if len(optimizer.calls) % 2:
            raise refusal(503)
        return "right"

    optimizer.play(flaky)
    [estimate] = optimizer.evaluation_utils.result().estimates
    assert (estimate.measurements, estimate.outages) == (24, 0)


def test_a_new_process_reads_what_earlier_rounds_paid_for(optimizer):
    optimizer.play(solves(36))
    optimizer.play(solves(10))
    before, calls = results(optimizer), len(optimizer.calls)
    assert install(optimizer).finish(0) == 1
    assert len(optimizer.calls) == calls
    for number, entry in results(optimizer).items():
        assert entry["flowodds"]["measurements"] == before[number]["flowodds"]["measurements"]
        assert entry["total_cost"] == pytest.approx(before[number]["total_cost"])


def test_scores_that_aflow_measured_in_full_are_kept(optimizer):
    optimizer.play(solves(20))
    own = [optimizer.create_result_data(1, score, 0.01, 0.4) for score in (0.5, 0.52)]
    optimizer.save_results(optimizer.folder / "results.json", own)
    install(optimizer)
    optimizer.play(solves(30))
    assert optimizer.load_results(optimizer.folder)[:-1] == own


def test_the_test_split_is_left_to_aflow(optimizer):
    assert asyncio.run(install(optimizer).evaluate_graph_test(optimizer, "folder")) == "tested in full"


def test_problems_of_each_dataset_have_a_text():
    assert problem_text({"context": "Passage. How many?", "ref_text": "3"}) == "Passage. How many?"
    hotpot = problem_text({"question": "Who?", "context": [["Title", ["One.", "Two."]]]})
    assert hotpot == "Context: One. Two.\n\nQuestion: Who?"
    with pytest.raises(InputError, match="task_text"):
        problem_text({"riddle": "What?"})


def test_bad_arguments_are_named(optimizer):
    with pytest.raises(InputError, match="expected AFlow's Optimizer"):
        RacingEvaluation(object())
    with pytest.raises(InputError, match="round_budget"):
        RacingEvaluation(optimizer, round_budget=0)
