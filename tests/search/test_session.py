"""A session keeps its endpoint full, finishes what it starts, and outlives an outage."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from flowodds import Task
from flowodds_search import Caps, Endpoint, Price, adaptflow, agentxray, raas, run_winner
from flowodds_search.adaptflow import loop, seeds
from flowodds_search.agentxray import Agent, Chain
from flowodds_search.errors import CapReached, Outage, SearchStopped
from flowodds_search.graders import GRADERS
from flowodds_search.llm.endpoint import Request
from flowodds_search.loop import jobs_for
from search.fake_llm import ScriptedChat, is_optimizer, scripted, sums

ADDER = Agent("adder", "CARRY.", "reasoning", "")
SEARCHES = {
    "adaptflow": (adaptflow, adaptflow.Settings(clusters=2, outer=1, inner=1, drafts=1, adapt=False)),
    "raas": (raas, raas.Settings(domain="text", passes=2, cohort=4)),
    "agentxray": (agentxray, agentxray.Settings(iterations=9, depth=3, drafts=8)),
}


@pytest.fixture(autouse=True)
def two_seeds(monkeypatch):
    monkeypatch.setattr(loop, "seed_designs", lambda form: seeds.seed_designs(form)[::3])


def search(method, session, scorer=None, count=12):
    module, settings = SEARCHES[method]
    with session:
        options = {"grader": "number", "scorer": scorer, "settings": settings}
        return module.search(session, sums(count), held_out=sums(3, 50), **options)


def meeting(parties, is_wanted=lambda messages: True, after=1):
    """A script whose requests wait until so many are in flight, and an event that says that they were."""
    barrier, met, seen = threading.Barrier(parties), threading.Event(), []

    def script(messages):
        seen.append(messages)
        if len(seen) > after and is_wanted(messages) and not met.is_set():
            barrier.wait(30)
            met.set()
            barrier.abort()
        return scripted(messages)

    def tolerant(messages):
        try:
            return script(messages)
        except threading.BrokenBarrierError:
            return scripted(messages)

    return tolerant, met


def test_a_wider_endpoint_gets_more_runs_ahead_for_each_request(open_session):
    windows = [open_session(concurrency=concurrency).window("step") for concurrency in (1, 4, 16, 32, 128)]
    assert windows == [1, 8, 32, 96, 512]


@pytest.mark.parametrize(("method", "parties"), [("raas", 32), ("agentxray", 3), ("adaptflow", 2)])
def test_a_loop_works_on_several_batches_iterations_or_clusters_at_once(open_session, method, parties):
    script, met = meeting(parties, is_optimizer if method == "adaptflow" else lambda messages: True)
    search(method, open_session(ScriptedChat(script), concurrency=32), count=4 if parties == 2 else 12)
    assert met.is_set()


def test_no_more_requests_are_in_flight_than_allowed(server, open_session):
    server.latency = 0.02
    list(run_winner(open_session(Endpoint(server.url), concurrency=4), Chain((ADDER,)), sums(30)))
    assert server.most_in_flight <= 4


def test_the_next_request_waits_for_the_disk_beside_a_reply_and_is_sent_after_it(
    open_session, tmp_path, monkeypatch
):
    synced, synced_when_sent, second_began = [], [], threading.Event()
    chat = ScriptedChat(lambda messages: synced_when_sent.append(synced[-1]) or "4")
    session = open_session(chat, journal=tmp_path / "j", concurrency=1)
    request, journal_request = (
        Request("fake", [{"role": "user", "content": "?"}], 9),
        session.receipts.request,
    )

    def fsync(descriptor):
        replies = (tmp_path / "j").read_text().count('"type": "reply"')
        assert not replies or second_began.wait(30)
        synced.append(replies)

    def begin(key, usage):
        if synced:
            second_began.set()
        journal_request(key, usage)

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(session.receipts, "request", begin)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda key: session.caller.call(chat, request, key), "ab"))
    assert synced_when_sent == [0, 1]


@pytest.mark.parametrize(
    ("method", "guided"), [("raas", False), ("raas", True), ("agentxray", True), ("adaptflow", True)]
)
def test_resuming_at_another_concurrency_retraces_the_path(open_session, scorer, tmp_path, method, guided):
    chat, used = ScriptedChat(), scorer if guided else None
    first, again = (
        search(method, open_session(chat, journal=tmp_path / "j", concurrency=concurrency), used)
        for concurrency in (32, 1)
    )
    assert again.summary() == first.summary()
    assert len(chat.requests) == first.spent.calls


@pytest.mark.parametrize(("method", "cap"), [("raas", 60), ("agentxray", 16), ("adaptflow", 14)])
def test_a_cap_leaves_a_held_out_result_and_resuming_is_free(open_session, scorer, tmp_path, method, cap):
    chat, options = ScriptedChat(), {"journal": tmp_path / "j", "caps": Caps(calls=cap), "concurrency": 64}
    first, again = (search(method, open_session(chat, **options), scorer) for _ in range(2))
    assert first.reason == "cap"
    assert first.comparison.pairs
    assert (again.winner.name, again.held_out.scores) == (first.winner.name, first.held_out.scores)
    assert len(chat.requests) == first.spent.calls <= cap


def test_near_a_cap_only_runs_that_can_finish_are_started(open_session):
    session, kept = open_session(caps=Caps(calls=20), concurrency=64), []
    with pytest.raises(CapReached):
        kept.extend(filter(None, run_winner(session, Chain((ADDER,) * 5), sums(40))))
    assert len(kept) == 4


def test_a_first_short_run_is_not_taken_for_the_usual_one(server, open_session):
    server.latency = 0.01
    session = open_session(Endpoint(server.url), caps=Caps(calls=200), concurrency=64)
    short, long = (jobs_for(Chain((ADDER,) * steps), sums(90), session) for steps in (2, 12))
    kept = list(session.measure(short[:1], None))
    with pytest.raises(CapReached):
        kept.extend(filter(None, session.measure(long, None, final=True)))
    assert sum(result.usage.calls for result in kept) >= 180


def test_one_job_is_evaluated_from_many_threads(server, open_session):
    caps = Caps(calls=9, prices={"fake": Price(1, 1)})
    session = open_session(Endpoint(server.url), caps=caps, retries=0)
    jobs = jobs_for(Chain((ADDER,)), sums(10), session)
    server.fault = lambda number: "500" if number == 0 else None
    with pytest.raises(Outage):
        session.evaluate(jobs[0], GRADERS["number"])
    with ThreadPoolExecutor(8) as pool:
        graded = list(pool.map(lambda job: session.evaluate(job, GRADERS["number"]), jobs[:8]))
    assert all(one.score == 1 and one.cost > 0 and one.seconds > 0 for one in graded)
    assert session.evaluate(jobs[0], GRADERS["number"]) == graded[0]._replace(seconds=None)
    with pytest.raises(CapReached):
        session.evaluate(jobs[9], GRADERS["number"])


@pytest.mark.parametrize("fault", ["500", "quota"])
def test_a_session_recovers_after_an_outage_and_continues_the_request(server, open_session, fault):
    session = open_session(Endpoint(server.url), retries=0, concurrency=1)
    server.fault = lambda number: fault if number >= 2 else None
    with pytest.raises(SearchStopped):
        list(run_winner(session, Chain((ADDER,)), sums(6), grader="number"))
    server.fault, before = lambda number: None, len(server.requests)
    assert [run.score for run in run_winner(session, Chain((ADDER,)), sums(6), grader="number")] == [1] * 6
    assert len(server.requests) - before == 4


@pytest.mark.parametrize("journaled", [False, True])
def test_a_new_request_is_never_answered_from_an_old_reply(open_session, tmp_path, journaled):
    chat = ScriptedChat(lambda messages: f"Answer: {len(chat.requests)}")
    session = open_session(chat, journal=tmp_path / "j" if journaled else None)
    requests = [Task("Count.", id="a", data={"answer": number}) for number in (1, 1, 3)]
    runs = [next(run_winner(session, Chain((ADDER,)), [task], grader="number")) for task in requests]
    assert [(run.answer[-1], run.score) for run in runs] == [("1", 1), ("2", 0), ("3", 1)]


@pytest.mark.parametrize("method", SEARCHES)
def test_replies_that_are_all_empty_stop_a_search_early(open_session, method):
    chat = ScriptedChat(lambda messages: "")
    result = search(method, open_session(chat, concurrency=32))
    assert (result.reason, result.winner) == ("failure", None)
    assert "empty" in result.message
    assert len(chat.requests) == 8


def test_an_error_in_a_search_stops_the_runs_queued_behind_it(open_session):
    def script(messages):
        if len(chat.requests) == 2:
            raise KeyboardInterrupt
        return scripted(messages)

    chat = ScriptedChat(script)
    with pytest.raises(KeyboardInterrupt):
        adaptflow.search(open_session(chat), sums(40), settings=SEARCHES["adaptflow"][1])
    assert len(chat.requests) < 30
