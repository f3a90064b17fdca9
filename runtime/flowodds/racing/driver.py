"""The one loop that asks, evaluates and tells: for sync and async use, the searches and AFlow."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from flowodds.racing.allocation import Claim
from flowodds.racing.arguments import require_amount, require_positive, require_timeout
from flowodds.racing.calls import Call, Threads, background_loop
from flowodds.racing.core import AskTell
from flowodds.racing.outages import FIRST_PAUSE, backoff_seconds
from flowodds.racing.reading import NotAScore
from flowodds.racing.records import CandidateCrash, Trial

# Nobody is there to cancel a second time, so without a timeout a hung evaluation would hold `arun` for ever.
CANCEL_GRACE_SECONDS = 30.0


class Goal(NamedTuple):
    """When a drive ends, short of the race's own end.

    Attributes:
        among: the only candidates to measure.
        settled: asked before each trial.
        budget: the most to spend. The race paces itself to it.
        trials: the most to start, with no effect on that pace.
        claim: what the trials are to prove.
    """

    among: list[int] | None = None
    settled: Callable[[], bool] = lambda: False
    budget: float | None = None
    trials: float = math.inf
    claim: Claim | None = None


class Driver:
    """One drive of a race. Its `evaluate` is given a `Trial`.

    Args:
        lockstep: start trials in batches and tell them in order, so that timing changes no choice.
        may_block: false if `evaluate` only makes a coroutine, which takes no thread.
    """

    def __init__(
        self,
        race: AskTell,
        goal: Goal,
        *,
        workers: int = 1,
        timeout: float | None = None,
        backoff: float = FIRST_PAUSE,
        lockstep: bool = False,
        may_block: bool = True,
    ) -> None:
        self._may_block = may_block
        self._race, self._goal, self._backoff, self._lockstep = race, goal, backoff, lockstep
        self._workers = self._window = require_positive(workers, "workers")
        self._timeout = require_timeout(timeout) or math.inf
        budget = math.inf if goal.budget is None else require_amount(goal.budget, "the budget")
        self._ceiling = race._budget.committed + budget
        self._outages = race._standings.outages
        self._calls: list[Call] = []
        self._trials = 0
        self._wake = threading.Event()
        self._paused_until = 0.0
        self._stopping, self._give_up_at = False, math.inf
        self._error: BaseException | None = None

    def run(self, evaluate: Callable[[Trial], Any]) -> None:
        """Block until the drive ends. With one worker and no timeout, `evaluate` is called in this thread."""
        loop = background_loop()
        if self._workers == 1 and self._timeout == math.inf:
            self._drive(lambda calls: self._invoke(calls, evaluate, loop, None))
            return
        # An interrupt then lands in this idle thread, and never halfway through telling an outcome.
        finished = self._drive_in_thread(evaluate, loop)
        try:
            finished.exception()
        except BaseException:
            self._stop()
            try:
                finished.exception()
            finally:
                self._stop(grace=0)
                finished.result()
            raise
        finished.result()

    async def arun(self, evaluate: Callable[[Trial], Any]) -> None:
        """Coroutines run on the caller's loop. Nothing else does, not even choosing trials or journaling."""
        loop = asyncio.get_running_loop()
        finished = asyncio.wrap_future(self._drive_in_thread(evaluate, lambda: loop))
        try:
            await asyncio.wait([finished])
        except asyncio.CancelledError:
            self._stop(grace=CANCEL_GRACE_SECONDS if self._timeout == math.inf else math.inf)
            try:
                await asyncio.wait([finished])
            finally:
                self._stop(grace=0)
                await asyncio.shield(finished)
            raise
        finished.result()

    def run_in_order(self, start: Callable[[Trial], Callable[[], Any]]) -> None:
        """For a caller with workers of its own: `start` begins a trial, and gives a way to wait for it.

        Each outcome is told in its turn, and then one more trial starts. So the window stays full, and yet
        timing changes no choice. What either function raises ends the drive.
        """
        waits: deque[Callable[[], Any]] = deque()
        self._forgive_outages()
        try:
            while True:
                while calls := self._ask():
                    self._calls += calls
                    self._trials += len(calls)
                    waits.extend(start(call.trial) for call in calls)
                if not waits:
                    break
                self._calls[0].finish(waits.popleft()())
                self._settle(self._calls.pop(0), time.monotonic())
        finally:
            while self._calls:
                self._race.cancel(self._calls.pop().trial)
            self._race._flush()

    def _forgive_outages(self) -> None:
        if self._race._reason == "outage" or self._outages.service_down:
            self._race.retry()

    def _drive_in_thread(
        self, evaluate: Callable[[Trial], Any], loop: Callable[[], asyncio.AbstractEventLoop]
    ) -> Future[None]:
        finished: Future[None] = Future()
        threads = Threads() if self._may_block else None

        def drive() -> None:
            try:
                self._drive(lambda calls: self._invoke(calls, evaluate, loop, threads))
                finished.set_result(None)
            except BaseException as error:
                finished.set_exception(error)
            finally:
                if threads:
                    threads.close()

        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(drive,), name="flowodds-driver", daemon=True).start()
        return finished

    def _invoke(
        self,
        calls: list[Call],
        evaluate: Callable[[Trial], Any],
        loop: Callable[[], asyncio.AbstractEventLoop],
        threads: Threads | None,
    ) -> None:
        for call in calls:
            if threads is None:
                call.invoke(evaluate, loop)
            else:
                threads.submit(functools.partial(call.invoke, evaluate, loop))

    def _drive(self, start: Callable[[list[Call]], None]) -> None:
        self._forgive_outages()
        while True:
            try:
                self._wake.clear()
                self._collect()
                paused = self._is_paused()
                while not paused and (calls := self._ask()):
                    self._launch(calls, start)
                if not (self._calls or paused):
                    break
                self._wait(self._paused_until if paused else math.inf)
            except BaseException as error:
                # What is in flight has been paid for, so it is awaited. A second interrupt gives it up.
                impatient = self._stopping and isinstance(error, KeyboardInterrupt | SystemExit)
                self._error = self._error or error
                self._stop(grace=0 if impatient else math.inf)
        self._race._flush()
        if self._error is not None:
            raise self._error

    def _ask(self) -> list[Call]:
        if self._stopping or (self._lockstep and self._calls):
            return []
        size = min(self._window - len(self._calls), self._goal.trials - self._trials)
        trials: list[Trial] = []
        try:
            # Outside lockstep, a trial starts as soon as it is chosen.
            while len(trials) < (size if self._lockstep else min(size, 1)):
                goal = self._goal
                if (trial := self._race._ask(goal.among, self._ceiling, goal.settled, goal.claim)) is None:
                    break
                trials.append(trial)
        except BaseException:
            for trial in trials:
                self._race.cancel(trial)
            raise
        return [Call(t, self._outages.clock, time.monotonic() + self._timeout, self._wake) for t in trials]

    def _launch(self, calls: list[Call], start: Callable[[list[Call]], None]) -> None:
        self._calls += calls
        self._trials += len(calls)
        try:
            start(calls)
        except BaseException:
            for call in calls:
                if not call.done:
                    call.finish(_NotRun())
            raise

    def _collect(self) -> None:
        now = time.monotonic()
        ended = [call for call in self._calls if call.done or now >= min(call.deadline, self._give_up_at)]
        if self._lockstep and not self._stopping and len(ended) < len(self._calls):
            return
        for call in ended:
            try:
                self._settle(call, now)
            except Exception:
                self._calls.remove(call)
                raise
            finally:
                # A trial that an interrupt left untold stays, and is told on the next pass.
                if call in self._calls and call.trial not in self._race._pending:
                    self._calls.remove(call)
        if ended:
            self._race._flush()  # Together, since a wait for the disk per outcome would idle the workers.

    def _settle(self, call: Call, now: float) -> None:
        if call.done:
            value = call.value
        else:
            call.abandon()
            value = CandidateCrash("timed out") if now >= call.deadline else _NotRun()
        if isinstance(value, asyncio.CancelledError):
            # Unless the race is being cancelled too, something inside the evaluation was: an outage.
            value = _NotRun() if self._stopping else value
        elif isinstance(value, BaseException) and not isinstance(value, Exception):
            self._race.cancel(call.trial)
            raise value
        if isinstance(value, _NotRun):
            self._race.cancel(call.trial)
            return
        self._adjust_pace(self._race._tell(call.trial, value, None, call.started).cause)

    def _adjust_pace(self, cause: BaseException | None) -> None:
        """Each outage idles a worker and each outcome recalls one, so a dead service gets lone probes."""
        streak = self._outages.streak
        if cause is None:
            self._window, self._paused_until = min(self._window + 1, self._workers), 0.0
            return
        if self._backoff:
            self._window = max(self._window - 1, 1)
        # One failure may be the candidate's or the task's, and trying another tells at once.
        wait = len(streak.pairs) > 1 and not streak.service_down and not isinstance(cause, NotAScore)
        seconds = backoff_seconds(self._backoff, max(streak.strikes - 1, 1)) if wait else 0.0
        self._paused_until = time.monotonic() + seconds

    def _is_paused(self) -> bool:
        if self._stopping or time.monotonic() >= self._paused_until:
            return False
        return self._trials < self._goal.trials and self._race._can_afford_more(self._ceiling)

    def _wait(self, until: float) -> None:
        moments = [until, self._give_up_at, *(call.deadline for call in self._calls if not call.done)]
        self._wake.wait(min(min(moments) - time.monotonic(), threading.TIMEOUT_MAX))

    def _stop(self, grace: float = math.inf) -> None:
        """Start no more trials, and wait this long for those in flight."""
        self._stopping, self._give_up_at = True, min(self._give_up_at, time.monotonic() + grace)
        self._wake.set()


class _NotRun(Exception):
    """Stands for the value of a trial that is handed back."""
