"""Runs one evaluation wherever it has to run: in this thread, in another, or on an event loop."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from flowodds.racing.records import Trial

_local = threading.local()
_loop_lock = threading.Lock()


class Call:
    """One trial under way. Once it is `done`, `value` is what the evaluation returned or raised.

    Attributes:
        started: the outage watch's clock when it began.
        deadline: on the monotonic clock.
    """

    def __init__(self, trial: Trial, started: int, deadline: float, wake: threading.Event) -> None:
        self.trial, self.started, self.deadline = trial, started, deadline
        self.value: Any = None
        self.done = self._abandoned = False
        self._wake = wake
        self._task: Future[None] | None = None

    def finish(self, value: Any) -> None:
        self.value, self.done = value, True
        self._wake.set()

    def abandon(self) -> None:
        """Cancel a coroutine. A thread cannot be stopped, and is left to itself."""
        self._abandoned = True
        if self._task is not None:
            with contextlib.suppress(RuntimeError):  # Its loop has closed.
                self._task.cancel()

    def invoke(self, evaluate: Callable[[Trial], Any], loop: Callable[[], asyncio.AbstractEventLoop]) -> None:
        try:
            value = evaluate(self.trial)
            if not inspect.isawaitable(value):
                self.finish(value)
                return
            self._task = asyncio.run_coroutine_threadsafe(self._await(value), loop())
        except BaseException as error:
            if not self.done:
                self.finish(error)
                return
            raise
        # A task that is cancelled before its first step never enters `_await`.
        self._task.add_done_callback(self._finish_if_cancelled)
        if self._abandoned:
            self.abandon()

    def _finish_if_cancelled(self, task: Future[None]) -> None:
        if not self.done:
            self.finish(asyncio.CancelledError())

    async def _await(self, awaitable: Awaitable[Any]) -> None:
        try:
            self.finish(await awaitable)
        except BaseException as error:  # The driver raises what is no outage, in the caller's thread.
            self.finish(error)


class Threads:
    """A pool that grows on demand. `ThreadPoolExecutor` would wait for a hung thread at interpreter exit."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._count = 0

    def submit(self, job: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="flowodds-evaluate", daemon=True).start()
            self._count += 1
        self._jobs.put(functools.partial(contextvars.copy_context().run, job))

    def close(self) -> None:
        for _ in range(self._count):
            self._jobs.put(None)

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            job()
            self._idle.release()


def is_async(function: Callable[..., Any]) -> bool:
    """Whether calling it is known to do no more than make a coroutine."""
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def background_loop() -> Callable[[], asyncio.AbstractEventLoop]:
    """Gives the loop for a blocking caller's coroutines, starting it on first use.

    Races share it, since async clients stay bound to the first loop that they meet. A race that is called
    from that very loop blocks it, and so gets another.
    """
    depth = getattr(_local, "depth", 0) + 1

    def get() -> asyncio.AbstractEventLoop:
        with _loop_lock:
            return _start_loop(os.getpid(), depth)

    return get


@functools.cache
def _start_loop(process: int, depth: int) -> asyncio.AbstractEventLoop:
    """Cached by process, because a thread does not survive a fork."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        _local.depth = depth
        loop.run_forever()

    threading.Thread(target=serve, name="flowodds-loop", daemon=True).start()
    return loop
