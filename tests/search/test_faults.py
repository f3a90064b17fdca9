"""Whatever the endpoint does, no cap is exceeded and no false label is stored."""

import random

import pytest

from flowodds.errors import InputError
from flowodds.storage.journal import journal_dataset
from flowodds_search import Caps, Endpoint, Price, run_winner
from flowodds_search.agentxray import Agent, Chain
from flowodds_search.errors import CapReached, SearchStopped
from flowodds_search.graders import GRADERS
from flowodds_search.loop import jobs_for
from flowodds_search.session import Job
from search.fake_llm import sums

# It answers every sum correctly, so any stored 0 is a false label.
CHAIN = Chain((Agent("adder", "CARRY.", "reasoning", ""),) * 2)
FAULTS = ["429", "500", "503", "hang", "hang up", "malformed", "no choices", "no usage", "cut off", "400"]
PRICES = {"fake": Price(10, 30)}


def labels(journal):
    return [outcome.score for outcome in journal_dataset(journal).outcomes]


def run(session, count=4):
    return list(run_winner(session, CHAIN, sums(count), grader="number"))


@pytest.mark.parametrize(
    "fault", ["429", "500", "408", "hang", "trickle", "hang up", "malformed", "no choices", "abort", "null"]
)
def test_a_passing_fault_is_retried_and_counted(server, open_session, fault):
    server.fault = lambda number: fault if number == 1 else None
    session = open_session(Endpoint(server.url, timeout=1 if fault in ("hang", "trickle") else 30))
    (result,) = run(session, 1)
    assert (result.score, result.usage.calls) == (1, 2)
    assert session.spent.calls == len(server.requests) >= 3


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "cap", [{"calls": 40}, {"tokens": 4000}, {"dollars": 0.05}], ids=lambda cap: next(iter(cap))
)
def test_caps_hold_and_labels_stay_true_in_a_storm(server, open_session, tmp_path, cap, seed):
    rng = random.Random(seed)
    plan = [rng.choice(FAULTS) if rng.random() < 0.3 else None for _ in range(1000)]
    server.fault = plan.__getitem__
    caps = Caps(**cap, prices=PRICES)
    for _restart in range(2):
        session = open_session(
            Endpoint(server.url, timeout=0.4), caps=caps, journal=tmp_path / "j", concurrency=4
        )
        with pytest.raises(SearchStopped):
            run(session, 200)
        session.close()
    ((unit, limit),) = cap.items()
    assert getattr(session.spent, unit) <= limit
    assert len(server.requests) <= session.spent.calls
    assert server.billed_tokens <= session.spent.tokens
    assert set(labels(tmp_path / "j")) == {1}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("quota", "quota is exhausted"), ("401", "HTTP 401"), ("404", "model name"), ("long wait", "3600 s")],
)
def test_a_lasting_refusal_stops_at_once(server, open_session, fault, cause):
    server.fault = lambda number: fault
    with pytest.raises(SearchStopped, match=cause):
        run(open_session(Endpoint(server.url)))
    assert len(server.requests) == 1


def test_an_outage_stops_the_search_and_is_retried_on_resuming(server, open_session, tmp_path):
    server.fault = lambda number: "500" if number >= 4 else None
    options = {"journal": tmp_path / "j", "retries": 1, "concurrency": 1}
    with (
        open_session(Endpoint(server.url), **options) as session,
        pytest.raises(SearchStopped, match="HTTP 500"),
    ):
        run(session, 8)
    assert labels(tmp_path / "j") == [1, 1]
    server.fault, before = lambda number: None, len(server.requests)
    assert [result.score for result in run(open_session(Endpoint(server.url), **options), 8)] == [1] * 8
    assert len(server.requests) - before == 12


@pytest.mark.parametrize("fault", ["cut off", "400"])
def test_one_unanswered_request_leaves_a_gap_that_resuming_keeps(server, open_session, tmp_path, fault):
    server.fault = lambda number: fault if number == 2 else None
    for _ in range(2):
        with open_session(Endpoint(server.url), journal=tmp_path / "j", concurrency=1) as session:
            results = session.measure(jobs_for(CHAIN, sums(4), session), GRADERS["number"])
            assert [result and result.score for result in results] == [1, None, 1, 1]
    assert len(server.requests) == 7
    assert labels(tmp_path / "j") == [1, 1, 1]


def test_running_a_winner_again_fills_its_gaps(server, open_session, tmp_path):
    server.fault = lambda number: "400" if number == 0 else None
    for expected in ([None, 1], [1, 1]):
        with open_session(Endpoint(server.url), journal=tmp_path / "j", concurrency=1) as session:
            assert [result and result.score for result in run(session, 2)] == expected


def test_more_room_replaces_truncated_answers(server, open_session, tmp_path):
    server.fault = lambda number: "length" if server.requests[number]["max_tokens"] < 100 else None
    for limit, score in ((50, 0), (100, 1)):
        with open_session(Endpoint(server.url), journal=tmp_path / "j", max_tokens=limit) as session:
            assert run(session, 1)[0].score == score
            assert session.receipts.cut_off or score


def test_a_cap_withholds_no_final_result(open_session):
    session, kept = open_session(caps=Caps(calls=91)), []
    with pytest.raises(CapReached):
        kept.extend(filter(None, run_winner(session, CHAIN, sums(60), grader="number")))
    assert len(kept) == len(session.receipts.results) >= 44


def test_cut_off_replies_name_the_remedy_and_are_asked_again_only_with_more_room(
    server, open_session, tmp_path
):
    server.fault = lambda number: "cut off" if server.requests[number]["max_tokens"] < 100 else None
    for _ in range(2):
        with open_session(Endpoint(server.url), journal=tmp_path / "j") as session:
            with pytest.raises(SearchStopped, match="raise --reply-tokens"):
                run(session, 10)
            assert len(server.requests) == 8
    results = run(open_session(Endpoint(server.url), journal=tmp_path / "j", max_tokens=100), 10)
    assert [result.score for result in results] == [1] * 10


def test_missing_usage_is_charged_at_the_worst_case(server, open_session):
    reported = run(open_session(Endpoint(server.url)), 1)[0].usage
    server.fault = lambda number: "no usage"
    assert run(open_session(Endpoint(server.url)), 1)[0].usage.tokens > reported.tokens + 2 * 40


def test_a_server_that_ignores_the_reply_limit_is_not_asked_again(server, open_session):
    server.fault = lambda number: "no limit"
    with pytest.raises(SearchStopped, match="--token-field"):
        run(open_session(Endpoint(server.url), caps=Caps(tokens=10**7)))
    assert len(server.requests) == 1


def test_the_key_reaches_the_server_and_nothing_else(server, open_session, tmp_path):
    server.fault = lambda number: "500" if number == 0 else "401"
    with pytest.raises(SearchStopped) as stop:
        run(open_session(Endpoint(server.url, api_key="sk-made-up-key"), journal=tmp_path / "j"))
    assert server.keys == {"sk-made-up-key"}
    assert "Refused Bearer [key]" in str(stop.value)
    assert "sk-made-up-key" not in (tmp_path / "j").read_text()


def test_optional_parameters_are_sent_only_on_request(server, open_session):
    run(open_session(Endpoint(server.url)), 1)
    run(open_session(Endpoint(server.url, token_field="max_completion_tokens", send_temperature=True)), 1)
    assert server.requests[0].keys() == {"model", "messages", "max_tokens"}
    assert server.requests[-1].keys() == {"model", "messages", "max_completion_tokens", "temperature"}


def test_concurrent_runs_are_metered_apart_and_the_last_call_is_usable(open_session):
    session = open_session(caps=Caps(calls=60, prices=PRICES), concurrency=8)
    assert {(r.usage.calls, r.usage.tokens, r.usage.dollars) for r in run(session, 30)} == {(2, 60, 0.001)}
    with pytest.raises(CapReached, match="60 calls"):
        run(session, 31)


def test_repeated_samples_are_distinct_and_each_is_paid_once(server, open_session, tmp_path):
    server.script = lambda messages: str(len(server.requests))
    (task,) = sums(1)
    jobs = [Job(CHAIN.programs([task], "fake")[0], task, sample) for sample in "abc"]
    for _ in range(2):
        with open_session(Endpoint(server.url), journal=tmp_path / "j", concurrency=1) as session:
            assert [result.answer for result in session.measure(jobs, GRADERS["number"])] == ["2", "4", "6"]
    assert len(labels(tmp_path / "j")) == 3


def test_a_journal_cut_at_any_record_resumes_to_the_same_labels(open_session, tmp_path):
    with open_session(journal=tmp_path / "whole", concurrency=1) as session:
        expected = run(session, 2)
    lines = (tmp_path / "whole").read_bytes().splitlines(keepends=True)
    for kept in range(1, len(lines)):
        path = tmp_path / f"cut-{kept}"
        path.write_bytes(b"".join(lines[:kept]) + lines[kept][:9])
        with open_session(journal=path, concurrency=1) as session:
            assert run(session, 2) == expected
        was_in_flight = b'"type": "request"' in lines[kept - 1]
        assert session.spent.calls == 4 + was_in_flight
        assert labels(path) == [1, 1]


def test_bad_settings_are_refused(open_session):
    with pytest.raises(InputError, match="price for 'fake'"):
        open_session(caps=Caps(dollars=1))
    with pytest.raises(InputError, match="finite"):
        Caps(dollars=float("nan"))
    with pytest.raises(InputError, match="base URL"):
        Endpoint("127.0.0.1/v1")
