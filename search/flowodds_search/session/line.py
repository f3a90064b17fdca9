"""The session's line to its endpoints: how many requests are in flight, and whether they work at all."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable

from flowodds.racing.outages import Failure, Streak
from flowodds_search.errors import Outage, SearchStopped, Unanswered
from flowodds_search.llm.caller import Caller
from flowodds_search.llm.caps import Spending, Usage
from flowodds_search.llm.endpoint import Chat, Request
from flowodds_search.llm.receipts import Receipts


class Line(Caller):
    """A `Caller` that lasts until it is halted. A session recovers by opening another.

    Args:
        slots: held by each request in flight.
        on_reply: is called whenever a reply shows that the endpoint works.
        patience: how many refusals in a row mean nothing once it has, since they come sooner than replies.
    """

    def __init__(
        self,
        budget: Spending,
        receipts: Receipts,
        retries: int,
        backoff: float,
        slots: threading.Semaphore,
        on_reply: Callable[[], None],
        patience: int,
    ) -> None:
        super().__init__(budget, receipts, retries, backoff)
        self._slots, self._on_reply, self._patience = slots, on_reply, patience
        self._failing: list[tuple[str, Outage]] = []
        self._streak: Streak[str] = Streak()
        self._streak_lock = threading.Lock()
        self._clock, self._held = threading.local(), threading.local()

    def call(self, endpoint: Chat, request: Request, key: str) -> tuple[str, Usage]:
        was_paid = key in self._receipts.replies
        asked = time.monotonic()
        with contextlib.ExitStack() as self._held.slot:
            self._held.slot.enter_context(self._slots)
            self._clock.waited = getattr(self._clock, "waited", 0.0) + time.monotonic() - asked
            self._clock.replayed = getattr(self._clock, "replayed", False) or was_paid
            text, usage = super().call(endpoint, request, key)
        if not was_paid:
            self._on_reply()
        return text, usage

    def _make_way(self) -> None:
        self._held.slot.close()

    def start_clock(self) -> float:
        self._clock.waited, self._clock.replayed = 0.0, False
        return time.monotonic()

    def seconds_since(self, started: float) -> float | None:
        """This thread's time, less its waits for a slot. None if a reply was replayed."""
        return None if self._clock.replayed else time.monotonic() - started - self._clock.waited

    def note_outage(self, key: str, workflow: str, task: str, outage: Outage) -> None:
        """Halts, and raises, once the failures are too many to be isolated."""
        with self._streak_lock:
            kind: Failure = "retried"
            if isinstance(outage, Unanswered):
                # Until one run has worked, a refusal is no sign that the endpoint answers anything.
                is_known = any(task == refused for _, refused in self._streak.pairs)
                kind = "refused" if self._receipts.results else "echo" if is_known else "plain"
            self._failing.append((key, outage))
            self._streak.add(workflow, task, kind)
            is_early = kind != "retried" and self._answering and len(self._failing) <= self._patience
            if (silence := self.silence()) or (self._streak.service_down and not is_early):
                self.halt(SearchStopped(silence or f"requests keep failing: {outage}"))
                self._failing.clear()
        self.raise_if_halted()

    def note_outcome(self) -> None:
        """The failures so far were isolated. Those that stop a search are retried on resuming."""
        with self._streak_lock:
            for key, cause in self._failing:
                self._receipts.gap(key, str(cause))
            self._failing, self._streak = [], Streak()
