import asyncio
import contextvars
import functools
import itertools
import os
import signal
import subprocess
import sys
import threading

import pytest

from flowodds import Race, race
from flowodds.errors import InputError
from flowodds.racing import OutageError
from flowodds.storage.journal import Journal
from racing.simulated import clear_field


async def look_up(field, candidate, task):
    await asyncio.sleep(0)
    return field(candidate, task)


class Caller:
    def __init__(self, field):
        self.field = field

    async def __call__(self, candidate, task):
        return await look_up(self.field, candidate, task)


FORMS = {
    "method": lambda field: Caller(field).__call__,
    "object": Caller,
    "partial": lambda field: functools.partial(look_up, field),
    "returns an awaitable": lambda field: lambda candidate, task: look_up(field, candidate, task),
    "sync": lambda field: field,
}


def measured(result):
    return sum(estimate.measurements for estimate in result.estimates)


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_evaluate_gives_the_same_race_by_every_route(form, timeout):
    field = clear_field()
    evaluate, options = FORMS[form](field), {"budget": 15, "timeout": timeout}
    expected = race(field.candidates, field.tasks, field, budget=15)

    async def in_a_notebook():
        return race(field.candidates, field.tasks, evaluate, **options)

    assert race(field.candidates, field.tasks, evaluate, **options) == expected
    assert asyncio.run(in_a_notebook()) == expected
    assert asyncio.run(Race(field.candidates, field.tasks, **options).arun(evaluate)) == expected


def test_an_async_client_meets_one_loop_in_all_blocking_calls():
    loops = set()

    async def evaluate(candidate, task):
        loops.add(asyncio.get_running_loop())
        return candidate

    race(range(2), range(30), evaluate, budget=4, workers=2)
    assert Race(range(2), range(30), budget=40).challenge(1, evaluate).wins
    assert len(loops) == 1


def test_an_async_evaluate_may_itself_run_a_race():
    async def inner(candidate, task):
        return 1.0

    async def outer(candidate, task):
        return race([0], [0], inner, budget=1).estimates[0].measured_mean

    assert race([0], [0], outer, budget=1, timeout=30).estimates[0].measured_mean == 1


def test_arun_runs_coroutines_together_on_the_callers_loop():
    async def main():
        together, loops = asyncio.Barrier(32), set()

        async def evaluate(candidate, task):
            loops.add(asyncio.get_running_loop())
            await together.wait()
            return 1

        result = await Race(range(4), range(40), budget=32).arun(evaluate, workers=32, timeout=30)
        assert loops == {asyncio.get_running_loop()}
        assert {estimate.measured_mean for estimate in result.estimates} <= {1, None}

    asyncio.run(main())


def test_a_sync_evaluate_leaves_the_loop_free_and_sees_the_callers_context():
    user = contextvars.ContextVar("user")

    async def main():
        loop = asyncio.get_running_loop()
        user.set(0.25)

        def evaluate(candidate, task):
            return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, user.get()), loop).result(10)

        return await Race([0], [0], budget=1).arun(evaluate)

    assert asyncio.run(main()).estimates[0].measured_mean == 0.25


def test_one_sync_worker_runs_in_the_callers_thread_outside_any_loop():
    here = threading.current_thread()
    result = race(
        [0], [0], lambda c, t: asyncio.run(asyncio.sleep(0, threading.current_thread() is here)), budget=1
    )
    assert result.estimates[0].measured_mean == 1


@pytest.mark.parametrize("cancels", [1, 2])
def test_cancelling_keeps_what_is_in_flight_and_cancelling_again_gives_it_up(tmp_path, cancels):
    async def main(contest):
        begun, release = asyncio.Barrier(5), asyncio.Event()

        async def evaluate(candidate, task):
            await begun.wait()
            await release.wait()
            return 1

        running = asyncio.create_task(contest.arun(evaluate, workers=4))
        await begun.wait()
        for _ in range(cancels):
            running.cancel()
            await asyncio.sleep(0.01)
        if cancels == 1:
            release.set()
        with pytest.raises(asyncio.CancelledError):
            await running

    with Journal(tmp_path / "j") as journal:
        contest = Race(range(3), range(9), budget=10, journal=journal)
        asyncio.run(main(contest))
        assert measured(contest.result()) == len(journal.entries()) == (4 if cancels == 1 else 0)
        assert contest.run(lambda c, t: 1).spent == 10


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_ctrl_c_waits_for_the_evaluations_in_flight():
    interrupted, calls = threading.Event(), []
    together = threading.Barrier(4, lambda: os.kill(os.getpid(), signal.SIGINT), timeout=30)

    def on_interrupt(*details):
        interrupted.set()
        raise KeyboardInterrupt

    def evaluate(candidate, task):
        calls.append(task)
        if len(calls) <= 4:
            together.wait()
        return interrupted.wait(30)

    contest, before = Race(range(3), range(99), budget=200), signal.signal(signal.SIGINT, on_interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            contest.run(evaluate, workers=4)
    finally:
        signal.signal(signal.SIGINT, before)
    assert 4 <= measured(contest.result()) == len(calls) < 200


def test_an_interrupt_during_the_write_stores_the_outcome_once(tmp_path, monkeypatch):
    with Race([0], range(9), budget=5, journal=tmp_path / "j") as contest:
        writes = itertools.count()

        def fsync(descriptor):
            if next(writes) == 1:
                raise KeyboardInterrupt

        monkeypatch.setattr(os, "fsync", fsync)
        with pytest.raises(KeyboardInterrupt):
            contest.run(lambda c, t: 1)
    with Journal(tmp_path / "j") as journal:
        assert len(journal.entries()) == measured(contest.result()) == 2


def test_a_coroutine_past_its_timeout_scores_zero_and_is_cancelled():
    cancelled = threading.Event()

    async def evaluate(candidate, task):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    (estimate,) = race([0], [0], evaluate, budget=1, timeout=0.3).estimates
    assert (estimate.measured_mean, estimate.outages) == (0, 0)
    assert cancelled.wait(30)


def test_a_hung_thread_scores_zero_and_holds_up_neither_the_race_nor_the_exit():
    program = (
        "import threading\nfrom flowodds import race\n"
        "result = race([0], range(3), lambda c, t: threading.Event().wait(), budget=3, timeout=0.05)\n"
        "print(result.estimates[0].measurements, result.estimates[0].measured_mean)"
    )
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (ran.stdout, ran.returncode) == ("3 0.0\n", 0)


@pytest.mark.parametrize("error", [TimeoutError, asyncio.CancelledError])
def test_a_timeout_or_cancellation_inside_evaluate_stays_an_outage(error):
    async def evaluate(candidate, task):
        raise error

    with pytest.raises(OutageError, match=error.__name__):
        race(range(2), range(9), evaluate, budget=20, timeout=30)


def test_a_predictor_needs_only_a_score_method():
    class Hunch:
        def score(self, candidates, tasks):
            return [len(candidate) / 10 for candidate in candidates]

    assert race(["a", "abc", "ab"], range(5), max, budget=0, scorer=Hunch()).best == 1
    with pytest.raises(InputError, match=r"score\(candidates, tasks\)"):
        race(["a"], range(5), max, budget=0, scorer="standard")
