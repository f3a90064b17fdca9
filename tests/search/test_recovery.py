"""What only shows with many runs under way: a stop's leftovers, and refusals that outrun replies."""

import threading
import time

import pytest

from flowodds_search import run_winner
from flowodds_search.agentxray import Agent, Chain
from flowodds_search.errors import SearchStopped
from flowodds_search.llm.failures import judge
from flowodds_search.session import Job
from search.fake_llm import ScriptedChat, sums

CHAIN = Chain((Agent("solver", "Solve it.", "reasoning", ""),))
FLAGGED = "Your input was flagged by moderation."


def variants(count, tasks):
    chains = [Chain((Agent("solver", f"Way {n}.", "reasoning", ""),)) for n in range(count)]
    return [Job(chain.programs([task], "fake")[0], task) for task in tasks for chain in chains]


def test_a_request_that_is_repeated_at_once_meets_nothing_of_the_outage(open_session):
    third_is_sent = threading.Event()

    def script(messages):
        if "second" in messages[-1]["content"] and is_down:
            third_is_sent.wait(10)
            raise judge(402, "No credit.")
        if "third" in messages[-1]["content"] and not third_is_sent.is_set():
            third_is_sent.set()
            time.sleep(0.2)
            raise judge(503, "Down.")
        return "Done."

    session, is_down = open_session(ScriptedChat(script), concurrency=8), True
    tasks = ["first", "second", "third"]
    with pytest.raises(SearchStopped):
        list(run_winner(session, CHAIN, tasks))
    is_down = False
    assert [run.answer for run in run_winner(session, CHAIN, tasks)] == ["Done."] * 3


def test_refusals_that_outrun_the_replies_stop_nothing(open_session):
    def script(messages):
        if "plus" in messages[-1]["content"]:
            raise judge(403, FLAGGED)
        return "Done."

    session = open_session(ScriptedChat(script), concurrency=16)
    list(run_winner(session, CHAIN, ["harmless"]))
    assert list(session.measure(variants(4, sums(5)), None)) == [None] * 20
    with pytest.raises(SearchStopped, match="moderation"):
        list(session.measure(variants(5, sums(20)), None))


def test_a_moderated_first_task_stops_nothing_however_many_workflows_meet_it(open_session):
    tasks = sums(2)

    def script(messages):
        if tasks[0].text in messages[-1]["content"]:
            raise judge(403, FLAGGED)
        return "Done."

    results = open_session(ScriptedChat(script)).measure(variants(10, tasks), None)
    assert [result is None for result in results] == [True] * 10 + [False] * 10
