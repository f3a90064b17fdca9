"""Running, grading and journaling jobs, many at once."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Self, TypeVar

from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds_search.errors import CapReached, Interrupted, Outage, SearchStopped, WorkflowFailure
from flowodds_search.graders import Grader, visible_part
from flowodds_search.llm.caller import LLM
from flowodds_search.llm.caps import Caps, Spending, Usage
from flowodds_search.llm.endpoint import Message
from flowodds_search.llm.receipts import Result
from flowodds_search.sandbox import Sandbox
from flowodds_search.sandbox.forks import forking
from flowodds_search.session.jobs import Graded, Job, Run
from flowodds_search.session.ledger import Ledger
from flowodds_search.session.line import Line
from flowodds_search.session.queue import RunQueue

T = TypeVar("T")
_Wait = Callable[[], Result | None]
_REPORT_SECONDS = 60


def _window_for(concurrency: int) -> int:
    """Outcomes are used in order, so the slowest run holds up the rest, and the slowest of many is slower."""
    return round(concurrency * min(max(math.log2(concurrency) - 2, 2), 4))


class _Work(NamedTuple):
    key: str
    workflow: str
    task: str
    perform: Callable[[Line], tuple[Result, float | None]]


class Session:
    """Models, caps, journal and sandbox for searches and runs. Use it in a `with` block.

    Args:
        optimizer: the model that writes workflows; by default the executor.
        journal: a file of everything paid for. The same search resumes from it without paying again.
        concurrency: the most requests in flight.
        retries, backoff: further attempts after a passing failure, and the seconds before the first.
        report: is given a line of text for each step of the search, and once a minute.

    Attributes:
        progress: the cost of the results used so far, replayed ones included and failed attempts not.
        unmeasured: how many runs an outage left without an outcome.
        scope: tells the runs of the search under way from those of the session's earlier requests.
    """

    def __init__(
        self,
        executor: LLM,
        *,
        caps: Caps,
        optimizer: LLM | None = None,
        journal: str | os.PathLike[str] | None = None,
        sandbox: Sandbox | None = None,
        concurrency: int = 4,
        retries: int = 5,
        backoff: float = 0.5,
        report: Callable[[str], None] = lambda line: None,
    ) -> None:
        if concurrency < 1 or retries < 0:
            raise InputError("concurrency must be 1 or more, and retries 0 or more")
        self.executor, self.optimizer = executor, optimizer or executor
        caps.require_price(self.executor.name)
        caps.require_price(self.optimizer.name)
        self._closing = contextlib.ExitStack()
        self.sandbox = self._closing.enter_context(forking(sandbox or Sandbox()))
        self.concurrency, self.report = concurrency, report
        self.receipts = Ledger(journal)
        self.budget = Spending(caps, self.receipts.spent_before)
        self.progress, self.unmeasured, self.scope = Usage(), 0, ""
        self._queue = RunQueue(concurrency, self.budget, executor)
        for result in self.receipts.results.values():
            self._queue.note_cost(result.usage)
        slots = threading.Semaphore(concurrency)
        self._new_line = lambda: Line(
            self.budget,
            self.receipts,
            retries,
            backoff,
            slots,
            self._queue.prove,
            _window_for(concurrency),
        )
        self.caller = self._new_line()
        self._used: set[str] = set()
        self._spawned: list[Future[Any]] = []
        self._is_interrupted = self._is_searching = False
        self._lock = threading.Lock()
        self._next_report = time.monotonic() + _REPORT_SECONDS
        self._strands = ThreadPoolExecutor(_window_for(concurrency) + 16, "flowodds-strand")

    @property
    def spent(self) -> Usage:
        """Everything charged against the caps: every attempt, in this process and earlier ones."""
        return self.budget.spent

    def evaluate(self, job: Job, grader: Grader | None) -> Graded:
        """Run and grade one job. One that is in the journal is free, so give each repeat its own `sample`.

        Raises:
            Outage: this job has no outcome, and may be tried again.
            SearchStopped: no job can have one. It is `CapReached` at a cap; otherwise see `recover`.
        """
        work = self._work(job, grader)
        result, seconds = self._start(work, functools.partial(work.perform, self.caller))()
        self._use(work.key, result)
        return Graded(
            result.answer, result.score, self._cost(job, result), seconds, result.error, result.usage
        )

    def measure(
        self, jobs: Sequence[Job], grader: Grader | None, *, final: bool = False, ahead: int | None = None
    ) -> Iterator[Result | None]:
        """Start the jobs, and give their results in order; None where an outage left no outcome.

        Results end at the first job that a cap stopped, so that no decision depends on thread timing. None
        rests on `final` results, so for those old gaps are tried again, and a cap withholds nothing.
        With `ahead`, only so many jobs start before their results are asked for.
        """
        work = [self._work(job, grader) for job in jobs]
        if final:
            self.receipts.gaps.difference_update(item.key for item in work)
        return self._in_order(work, final, ahead)

    def consult(
        self, conversations: Sequence[list[Message]], label: str, temperature: float
    ) -> list[str | None]:
        """The optimizer's reply to each conversation. `label` tells apart steps that ask the same thing."""

        def reply(key: str, messages: list[Message], line: Line) -> tuple[Result, None]:
            run = Run(key, self.optimizer, line, self.sandbox)
            text = run.converse(messages, temperature=temperature, json=True)
            return Result(None, text, None, run.usage), None

        work = []
        for number, messages in enumerate(conversations):
            key = digest(label + self.scope, str(number), *(message["content"] for message in messages))
            name = f"{key}-{self.optimizer.name}-{self.optimizer.max_tokens}"
            work.append(_Work(name, "optimizer", "optimizer", functools.partial(reply, key, messages)))
        return [result and result.answer for result in self._in_order(work)]

    def window(self, step: str) -> int:
        """How many runs this step of a search should start ahead of their outcomes."""
        wanted = 1 if self.concurrency == 1 else _window_for(self.concurrency)
        return self.receipts.window(step + self.scope, wanted)

    def spawn(self, strand: Callable[[], T]) -> Callable[[], T]:
        """Start a part of a search that depends on no other, and give a function that waits for its value."""
        if self.concurrency == 1:
            return strand
        future = self._strands.submit(strand)
        self._spawned.append(future)
        return future.result

    def together(self, strands: Sequence[Callable[[], object]]) -> None:
        """Run each to its own end, and then raise what stopped any, a failure before a cap."""
        stops = []
        for finish in [self.spawn(strand) for strand in strands]:
            try:
                finish()
            except SearchStopped as stop:
                stops.append(stop)
        if stops:
            raise min(stops, key=lambda stop: isinstance(stop, CapReached))

    @contextlib.contextmanager
    def keeping(self, share: float, *, calls: int = 0, extra_calls: int = 0) -> Iterator[None]:
        """Within the block, hold back this share of what the caps allow, for a later phase.

        With `calls`, hold back up to half if it takes that to pay for `extra_calls` and one run, as dear as
        the dearest so far and of at least that many calls.
        """
        with self._queue.keeping(share, calls, extra_calls), self._leaving_nothing_running():
            yield

    @contextlib.contextmanager
    def searching(self, identity: Mapping[str, str]) -> Iterator[None]:
        """The block is one search: it has a scope and counts of its own, and a stop within it is final."""
        self.recover()
        self.scope, self._is_searching = self.receipts.open_request(identity), True
        self.progress, self.unmeasured, self._used = Usage(), 0, set()
        try:
            with self._leaving_nothing_running():
                yield
        finally:
            self.scope, self._is_searching = "", False

    def recover(self) -> None:
        """Accept requests again after an outage or a refusal. `measure` and each search do this first."""
        with self._lock:
            self._queue.refusal = None
            try:
                self.caller.raise_if_halted()
            except SearchStopped:
                # A repeated request would otherwise join the runs that the halted line is about to refuse.
                self._queue.drain()
                self.caller = self._new_line()
                self._queue.prove(False)
        if self._is_interrupted:
            self.interrupt()

    def interrupt(self) -> None:
        """End for good, once the requests in flight are journaled. Safe in a signal handler."""
        self._is_interrupted = True
        self.caller.halt(Interrupted("interrupted"))

    def close(self) -> None:
        self.interrupt()
        self._strands.shutdown(cancel_futures=True)
        self._queue.close()
        self._closing.close()
        self.receipts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    @contextlib.contextmanager
    def _leaving_nothing_running(self) -> Iterator[None]:
        """After an error or Ctrl-C, what was queued is refused, and so is not paid for."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, CapReached):
                self.caller.halt(error if isinstance(error, SearchStopped) else Interrupted("interrupted"))
            raise
        finally:
            wait(self._spawned)
            self._spawned.clear()
            self._queue.drain()

    def _work(self, job: Job, grader: Grader | None) -> _Work:
        # Under another reply limit or grader, a run is scored afresh from the replies that still hold.
        terms = digest(str(self.executor.max_tokens), grader.terms if grader else "")[:8]
        workflow, task = job.program.workflow, job.task
        key = digest(workflow.key, task.id, visible_part(task).text, job.sample + self.scope)
        perform = functools.partial(self._execute, key, terms, job, grader)
        return _Work(f"{key}-{terms}", workflow.key, task.id, perform)

    def _execute(
        self, key: str, terms: str, job: Job, grader: Grader | None, line: Line
    ) -> tuple[Result, float | None]:
        result, seconds = self.receipts.results.get(f"{key}-{terms}"), None
        if result is None:
            line.raise_if_halted()
            if self._queue.refusal:
                raise CapReached(*self._queue.refusal.args)
            run = Run(key, self.executor, line, self.sandbox)
            started = line.start_clock()
            try:
                answer, error = job.program.run(visible_part(job.task), run), None
            except WorkflowFailure as failure:
                answer, error = "", str(failure)
            seconds, score = line.seconds_since(started), None if grader is None else 0.0
            if grader is not None and error is None:
                score = grader.grade(answer, job.task, self.sandbox, line, self.executor)
            result = Result(score, answer, error, run.usage)
            self._queue.note_cost(run.usage)
        cost = self._cost(job, result)
        self.receipts.result(f"{key}-{terms}", result, job.program.workflow, job.task, cost, terms)
        return result, seconds

    def _cost(self, job: Job, result: Result) -> float | None:
        is_priced = (job.program.workflow.model or self.executor.name) in self.budget.caps.prices
        return job.cost_so_far + result.usage.dollars if is_priced or result.usage.dollars else None

    def _start(self, work: _Work, perform: Callable[[], T]) -> Callable[[], T]:
        self.receipts.guidance.retrace([work.key])
        return perform if work.key in self.receipts.results else self._queue.submit(work.key, perform)

    def _in_order(
        self, work: list[_Work], final: bool = False, ahead: int | None = None
    ) -> Iterator[Result | None]:
        if not self._is_searching:
            self.recover()
        line = self.caller
        unstarted = (
            (lambda: None)
            if item.key in self.receipts.gaps
            else self._start(item, functools.partial(self._attempt, item, line))
            for item in work
        )
        return self._collect(work, deque(itertools.islice(unstarted, ahead)), unstarted, final)

    def _collect(
        self, work: list[_Work], waits: deque[_Wait], unstarted: Iterator[_Wait], final: bool
    ) -> Iterator[Result | None]:
        for position, item in enumerate(work):
            try:
                result = waits.popleft()()
            except CapReached:
                if final:
                    yield from self._finished(work[position:], waits)
                raise
            waits.extend(itertools.islice(unstarted, 1))
            self._use(item.key, result)
            yield result

    def _finished(self, work: list[_Work], waits: deque[_Wait]) -> list[Result | None]:
        for finish in waits:
            with contextlib.suppress(SearchStopped):
                finish()
        finished = [self.receipts.results.get(item.key) for item in work]
        while finished and finished[-1] is None:
            finished.pop()
        return finished

    def _attempt(self, work: _Work, line: Line) -> Result | None:
        """Failures are judged here, as they happen, so that the runs behind them do not start in vain."""
        is_new = work.key not in self.receipts.results
        try:
            result, _ = work.perform(line)
        except Outage as outage:
            line.note_outage(work.key, work.workflow, work.task, outage)
            return None
        except CapReached as refusal:
            self._queue.refusal = refusal
            raise
        except SearchStopped as stop:
            line.halt(stop)
            raise
        if is_new and result.usage.calls:
            line.note_outcome()
        return result

    def _use(self, key: str, result: Result | None) -> None:
        with self._lock:
            if result is None:
                self.unmeasured += 1
            elif key not in self._used:
                self._used.add(key)
                self.progress += result.usage
            if time.monotonic() > self._next_report:
                self._next_report = time.monotonic() + _REPORT_SECONDS
                self.report(f"{self.progress.calls:>7,} calls")
