"""Sandboxes started ahead of need, so that a burst of runs does not leave the endpoint idle.

A spare has run no generated code. It is given one job, and is then destroyed like any other.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from flowodds_search.sandbox import Sandbox
from flowodds_search.sandbox.process import ChildProcess

# Each holds a few megabytes and three file descriptors.
_MOST_SPARES = 48


class _Spares:
    def __init__(self, sandbox: Sandbox, count: int) -> None:
        self.sandbox, self._count = sandbox, count
        # One start per core, since many at once would all be ready late. A child dies with the thread that
        # started it, and these last until `close`.
        self._starters = ThreadPoolExecutor(len(os.sched_getaffinity(0)), "flowodds-sandbox")
        self._waiting: deque[Future[tuple[ChildProcess, contextlib.ExitStack]]] = deque()
        self._lock = threading.Lock()

    def take(self, stack: contextlib.ExitStack) -> ChildProcess:
        with self._lock:
            while len(self._waiting) <= self._count:
                self._waiting.append(self._starters.submit(self._start))
            oldest = self._waiting.popleft()
        child, cleanup = oldest.result()
        stack.enter_context(cleanup)
        return child

    def close(self) -> None:
        for spare in reversed(self._waiting):
            if not spare.cancel() and spare.exception() is None:
                spare.result()[1].close()
        self._starters.shutdown()

    def _start(self) -> tuple[ChildProcess, contextlib.ExitStack]:
        with contextlib.ExitStack() as stack:
            return self.sandbox._spawn(stack), stack.pop_all()


@dataclass(frozen=True)
class _Stocked(Sandbox):
    spares: _Spares = field(kw_only=True)

    def _spawn(self, stack: contextlib.ExitStack) -> ChildProcess:
        # These two limits are fixed as a child starts, and a copy may have been given others.
        made = self.spares.sandbox
        fits = (self.scratch_mb, self.output_mb) == (made.scratch_mb, made.output_mb)
        return self.spares.take(stack) if fits else super()._spawn(stack)


@contextlib.contextmanager
def started_ahead(sandbox: Sandbox, runs: int) -> Iterator[Sandbox]:
    """The same sandbox, with spares for this many runs at once. Every run must end within the block."""
    # A subclass may run code in its own way.
    if runs == 1 or type(sandbox) is not Sandbox or not sandbox.isolated:
        yield sandbox
        return
    with contextlib.closing(_Spares(sandbox, min(runs, _MOST_SPARES))) as spares:
        yield _Stocked(**vars(sandbox), spares=spares)
