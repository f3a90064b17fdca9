import itertools
import random
import threading
import time

import pytest

from flowodds import race
from flowodds.racing import OutageError
from flowodds.racing.outages import FIRST_PAUSE, OutageWatch, backoff_seconds
from racing.simulated import clear_field


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that a race asks for. None of them takes any time."""
    asked = []
    monkeypatch.setattr(
        "flowodds.racing.driver.backoff_seconds", lambda *a: asked.append(backoff_seconds(*a)) or 0
    )
    return asked


@pytest.mark.parametrize("workers", [1, 16])
def test_a_failure_of_a_fifth_of_a_second_ends_nothing(real_pauses, workers):
    field, began = clear_field(), []

    def evaluate(candidate, task):
        if len(field.calls) >= 30:
            began.append(time.monotonic())
            if began[-1] < began[0] + 0.2:
                raise ConnectionError
        return field(candidate, task)

    result = race(field.candidates, field.tasks, evaluate, budget=120, workers=workers)
    assert (result.reason, {e.status for e in result.estimates}) == ("budget", {"racing"})
    assert 1 <= sum(e.outages for e in result.estimates) <= 2 * workers + 2


@pytest.mark.parametrize(("candidates", "tasks"), [(1, 1), (2, 1), (2, 30), (8, 30)])
def test_a_failure_of_five_seconds_is_waited_out_and_blamed_on_nobody(pauses, candidates, tasks):
    def evaluate(candidate, task):
        if sum(pauses) < 5:
            raise ConnectionError
        return 0.5

    result = race(range(candidates), range(tasks), evaluate, budget=30)
    assert all(e.status == "racing" and e.measurements for e in result.estimates)
    assert sum(e.outages for e in result.estimates) in (6, 7)


def test_failures_in_flight_together_are_one_strike_and_then_one_worker_probes():
    together, numbers = threading.Barrier(16, timeout=30), itertools.count()

    def evaluate(candidate, task):
        if next(numbers) < 16:
            together.wait()
        raise ConnectionError

    with pytest.raises(OutageError) as caught:
        race(range(8), range(50), evaluate, budget=300, workers=16)
    assert caught.value.result.spent == 16 + 7


def test_an_evaluation_that_began_before_a_failure_convicts_nobody():
    watch = OutageWatch()
    for task in range(6):
        watch.failed(0, task, None, started=watch.clock)
        watch.succeeded(1, task, started=0)
    assert not watch.set_aside
    watch.succeeded(1, 7, started=watch.clock)
    assert watch.set_aside == {0}


def test_jitter_varies_and_disturbs_no_seeded_choice(pauses):
    def course():
        field, numbers = clear_field(), itertools.count()
        race(
            field.candidates,
            field.tasks,
            lambda c, t: None if 9 < next(numbers) < 14 else field(c, t),
            budget=40,
        )
        return field.calls

    state = random.getstate()
    assert course() == course()
    assert random.getstate() == state
    assert FIRST_PAUSE >= pauses[0] != pauses[3]
