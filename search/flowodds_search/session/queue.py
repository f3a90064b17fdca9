"""Starts runs in the order they were asked for, as many at once as the endpoint and the caps can finish."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from flowodds_search.errors import CapReached
from flowodds_search.llm.caller import LLM
from flowodds_search.llm.caps import Spending, Usage

T = TypeVar("T")
_UNITS = ("calls", "tokens", "dollars")
# Runs also start sandboxes and are graded, so it takes more of them than requests to keep an endpoint full.
_RUNS_PER_REQUEST = 1.5
_CALLS_OF_AN_UNSEEN_RUN = 12
# Short runs finish first, so the dearest of fewer says little about those under way.
_RUNS_TO_KNOW_THE_DEAREST = 24
# Without it, the last runs before a cap would go one at a time. The cap itself still holds.
_OVERBOOKED_SHARE = 0.04
_BYTES_PER_TOKEN = 4


class RunQueue:
    """One run goes first, so that a wrong key or model name costs one request.

    Near a cap, a run starts only if what is left covers it and those under way. Otherwise they would share
    the remainder, and none would finish.

    Attributes:
        refusal: how the open share of the caps ran out, if it has.
    """

    def __init__(self, concurrency: int, budget: Spending, executor: LLM) -> None:
        self.refusal: CapReached | None = None
        self._budget, self._executor = budget, executor
        self.most_running, self._is_proven = int(_RUNS_PER_REQUEST * concurrency), False
        self._pool = ThreadPoolExecutor(self.most_running, "flowodds")
        self._waiting: deque[tuple[str, Callable[[], Any]]] = deque()
        self._futures: dict[str, Future[Any]] = {}
        self._running = self._longest = 0
        self._dearest = Usage()
        self._latest: deque[Usage] = deque(maxlen=_RUNS_TO_KNOW_THE_DEAREST)
        self._kept: list[Callable[[], float]] = []
        self._changed = threading.Condition()
        self._alone = threading.RLock()

    def submit(self, key: str, perform: Callable[[], T]) -> Callable[[], T]:
        """Gives a function that waits for the value. With a concurrency of 1, that function does the work."""
        if self.most_running == 1:
            return functools.partial(self._perform_alone, perform)
        with self._changed:
            if (future := self._futures.get(key)) is None:
                future = self._futures[key] = Future()
                self._waiting.append((key, perform))
                self._admit()
        return future.result

    def prove(self, works: bool = True) -> None:
        if works != self._is_proven:
            with self._changed:
                self._is_proven = works
                self._admit()

    def note_cost(self, usage: Usage) -> None:
        with self._changed:
            self._latest.append(usage)
            known = self._dearest
            self._dearest = Usage(*(max(getattr(usage, unit), getattr(known, unit)) for unit in _UNITS))
            if self._dearest != known:
                self._open_share()

    @contextlib.contextmanager
    def keeping(self, share: float, calls: int, extra_calls: int) -> Iterator[None]:
        """See `Session.keeping`."""
        self._longest = max(self._longest, calls)
        self._kept.append(lambda: max(share, min(self._share_of_a_run(calls, extra_calls), 0.5)))
        self._open_share()
        try:
            yield
        finally:
            self._kept.pop()
            self._open_share()
            self.refusal = None

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._futures)

    def close(self) -> None:
        self.drain()
        self._pool.shutdown()

    def _perform_alone(self, perform: Callable[[], T]) -> T:
        with self._alone:
            return perform()

    def _admit(self) -> None:
        while self._waiting and (not self._running or self._has_room()):
            self._running += 1
            self._pool.submit(self._perform, *self._waiting.popleft())

    def _perform(self, key: str, perform: Callable[[], Any]) -> None:
        try:
            settle = functools.partial(self._futures[key].set_result, perform())
        except BaseException as error:
            settle = functools.partial(self._futures[key].set_exception, error)
        with self._changed:
            del self._futures[key]
            settle()
            self._running -= 1
            self._admit()
            self._changed.notify_all()

    def _has_room(self) -> bool:
        if not self._is_proven or self._running >= self.most_running:
            return False
        budget, run = self._budget, self._dearest
        spent = budget.spent
        is_known = len(self._latest) >= _RUNS_TO_KNOW_THE_DEAREST
        calls = self._longest if is_known else max(self._longest, _CALLS_OF_AN_UNSEEN_RUN)
        if run.calls < calls:
            scale = calls / max(spent.calls, 1)
            run = Usage(calls, int(scale * spent.tokens), scale * spent.dollars)
        # While a reserve is kept, a few unfinished runs cost less than an endpoint left idle.
        others = list(self._latest) if is_known and self._kept else [run]
        share = budget.share + _OVERBOOKED_SHARE * bool(self._kept)
        total, weight = sum(others, Usage()), self._running / len(others)
        return all(
            getattr(spent, unit) + weight * getattr(total, unit) + getattr(run, unit) <= cap * share
            for unit in _UNITS
            if (cap := getattr(budget.caps, unit)) is not None
        )

    def _share_of_a_run(self, calls: int, extra_calls: int) -> float:
        if not calls:
            return 0.0
        caps, run = self._budget.caps, self._dearest
        calls, seen = max(calls, run.calls) + extra_calls, max(run.calls, 1)
        # The last request must find room for its worst case, too.
        prompt = _BYTES_PER_TOKEN * run.tokens // seen
        last = caps.one_call(self._executor.name, prompt, self._executor.max_tokens)
        needed = Usage(calls, calls * run.tokens // seen, calls * run.dollars / seen)
        needed += dataclasses.replace(last, calls=0)
        return max((getattr(needed, u) / cap for u in _UNITS if (cap := getattr(caps, u))), default=0.0)

    def _open_share(self) -> None:
        self._budget.share = functools.reduce(lambda share, kept: share * (1 - kept()), self._kept, 1.0)
