"""The foundation under every loop: it runs workflows on tasks within the caps, and remembers the results."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Protocol, Self

from flowodds import Task, Workflow
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.racing.outages import Failure, Streak
from flowodds_search.errors import CapReached, Interrupted, Outage, SearchStopped, Unanswered, WorkflowFailure
from flowodds_search.graders import Grader, visible_part
from flowodds_search.llm.caller import LLM, Caller
from flowodds_search.llm.caps import Caps, Spending, Usage
from flowodds_search.llm.endpoint import Message, Request
from flowodds_search.llm.receipts import Receipts, Result
from flowodds_search.sandbox import Sandbox

_REPORT_SECONDS = 60


class Run:
    """One execution of one workflow on one task, with a meter of its own."""

    def __init__(self, key: str, llm: LLM, caller: Caller, sandbox: Sandbox) -> None:
        self.key, self.sandbox = key, sandbox
        self.usage = Usage()
        self._llm, self._caller = llm, caller
        self._asked: Counter[str] = Counter()

    def ask(
        self,
        system: str,
        user: str,
        *,
        model: str | None = None,
        temperature: float | None = None,
        json: bool = False,
    ) -> str:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        return self.converse(messages, model=model, temperature=temperature, json=json)

    def converse(
        self,
        messages: list[Message],
        *,
        model: str | None = None,
        temperature: float | None = None,
        json: bool = False,
    ) -> str:
        request = Request(model or self._llm.name, messages, self._llm.max_tokens, temperature, json)
        content = digest(
            self.key, request.model, str(temperature), *(message["content"] for message in messages)
        )
        # Asking the same thing again is a new sample, not a cache hit.
        self._asked[content] += 1
        text, usage = self._caller.call(self._llm.endpoint, request, f"{content}-{self._asked[content]}")
        self.usage += usage
        return text


class Program(Protocol):
    """Something that can be run. `workflow` describes it to the scorer and the journal."""

    @property
    def workflow(self) -> Workflow: ...

    def run(self, task: Task, run: Run) -> str:
        """Return the answer, or raise `WorkflowFailure`."""


class Job(NamedTuple):
    """Jobs that differ only in `sample` are independent repeats. `cost_so_far` paid for its input."""

    program: Program
    task: Task
    sample: str = ""
    cost_so_far: float = 0.0


class _Work(NamedTuple):
    key: str
    workflow: str
    task: str
    perform: Callable[[], Result]


class Session:
    """Models, caps, journal and sandbox for one search. Use it in a `with` block.

    Args:
        optimizer: the model that writes workflows; by default the executor.
        journal: a file of everything paid for. The same search resumes from it without paying again.
        concurrency: the most requests in flight.
        retries, backoff: further attempts after a passing failure, and the seconds before the first.
        report: is given a line of text for each step of the search, and once a minute.

    Attributes:
        progress: the cost of the results used so far, replayed ones included and failed attempts not.
        unmeasured: how many runs an outage left without an outcome.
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
        self.sandbox = sandbox or Sandbox()
        self.concurrency, self.report = concurrency, report
        self.receipts = Receipts(journal)
        self.budget = Spending(caps, self.receipts.spent_before)
        self.caller = Caller(self.budget, self.receipts, retries, backoff)
        self.progress = Usage()
        self.unmeasured = 0
        self._used: set[str] = set()
        self._failing: list[tuple[_Work, Outage]] = []
        self._streak: Streak[str] = Streak()
        self._next_report = time.monotonic() + _REPORT_SECONDS
        self._pool = ThreadPoolExecutor(concurrency, "flowodds")

    @property
    def spent(self) -> Usage:
        """Everything charged against the caps: every attempt, in this process and earlier ones."""
        return self.budget.spent

    def measure(
        self, jobs: Sequence[Job], grader: Grader | None, *, final: bool = False
    ) -> Iterator[Result | None]:
        """Results in the order of the jobs; None where an outage left no outcome.

        No decision rests on `final` results. So old gaps are tried again, and a cap withholds nothing.
        """
        # Under another reply limit or grader, a run is scored afresh from the replies that still hold.
        terms = digest(str(self.executor.max_tokens), grader.version if grader else "")[:8]
        work = []
        for job in jobs:
            key = digest(job.program.workflow.key, job.task.id, job.task.text, job.sample)
            perform = functools.partial(self._execute, key, terms, job, grader)
            work.append(_Work(f"{key}-{terms}", job.program.workflow.key, job.task.id, perform))
        if final:
            self.receipts.gaps.difference_update(item.key for item in work)
        return self._in_waves(work, final)

    def consult(
        self, conversations: Sequence[list[Message]], label: str, temperature: float
    ) -> list[str | None]:
        """The optimizer's reply to each conversation. `label` tells apart steps that ask the same thing."""

        def reply(key: str, messages: list[Message]) -> Result:
            run = Run(key, self.optimizer, self.caller, self.sandbox)
            return Result(None, run.converse(messages, temperature=temperature, json=True), None, run.usage)

        work = []
        for number, messages in enumerate(conversations):
            key = digest(label, str(number), *(message["content"] for message in messages))
            work.append(
                _Work(
                    f"{key}-{self.optimizer.max_tokens}",
                    "optimizer",
                    "optimizer",
                    functools.partial(reply, key, messages),
                )
            )
        return [result and result.answer for result in self._in_waves(work)]

    @contextlib.contextmanager
    def keeping(self, share: float) -> Iterator[None]:
        """Within the block, hold back this share of what the caps allow, for a later phase."""
        before = self.budget.share
        self.budget.share = before * (1 - share)
        try:
            yield
        finally:
            self.budget.share = before

    def interrupt(self) -> None:
        """End the search once the requests in flight are journaled. Safe in a signal handler."""
        self.caller.halt(Interrupted("interrupted"))

    def close(self) -> None:
        self.interrupt()
        self._pool.shutdown(cancel_futures=True)
        self.receipts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def _execute(self, key: str, terms: str, job: Job, grader: Grader | None) -> Result:
        result = self.receipts.results.get(f"{key}-{terms}")
        if result is None:
            self.caller.raise_if_halted()
            run = Run(key, self.executor, self.caller, self.sandbox)
            try:
                answer, error = job.program.run(visible_part(job.task), run), None
            except WorkflowFailure as failure:
                answer, error = "", str(failure)
            score = (
                None
                if grader is None
                else 0.0
                if error is not None
                else grader.score(answer, job.task, self.sandbox)
            )
            result = Result(score, answer, error, run.usage)
        cost = job.cost_so_far + result.usage.dollars if self.budget.caps.prices else None
        self.receipts.result(f"{key}-{terms}", result, job.program.workflow, job.task, cost, terms)
        return result

    def _in_waves(self, work: list[_Work], final: bool = False) -> Iterator[Result | None]:
        """A wave that a cap cuts short is withheld whole, so that no decision depends on thread timing.

        Waves start small, so that even a tiny cap buys some results.
        """
        while work:
            size = 1 if self.concurrency == 1 else min(8 * self.concurrency, 1 + len(self._used) // 4)
            wave, work = work[:size], work[size:]
            try:
                yield from self._run_wave(wave)
            except CapReached:
                finished = [self.receipts.results.get(item.key) for item in wave if final]
                while finished and finished[-1] is None:
                    finished.pop()
                yield from finished
                raise
            if time.monotonic() > self._next_report:
                self._next_report = time.monotonic() + _REPORT_SECONDS
                self.report(f"{self.progress.calls:>7,} calls")

    def _run_wave(self, wave: list[_Work]) -> list[Result | None]:
        self.caller.raise_if_halted()
        self.receipts.guidance.retrace(item.key for item in wave)
        replayed = {item.key for item in wave if item.key in self.receipts.results}
        performers = {item.key: item.perform for item in wave if item.key not in self.receipts.gaps}
        futures = {}
        if self.concurrency > 1:
            futures = {key: self._pool.submit(perform) for key, perform in performers.items()}
            performers = {key: future.result for key, future in futures.items()}
        try:
            return [self._collect(item, performers.get(item.key), item.key in replayed) for item in wave]
        except SearchStopped as stop:
            if stop.reason != "cap":
                self.caller.halt(stop)
            wait([future for future in futures.values() if not future.cancel()])
            raise

    def _collect(self, item: _Work, perform: Callable[[], Result] | None, replayed: bool) -> Result | None:
        try:
            result = perform() if perform else None
        except Outage as outage:
            self.unmeasured += 1
            self._failing.append((item, outage))
            self._streak.add(item.workflow, item.task, self._kind_of(outage))
            if self._streak.service_down:
                raise SearchStopped(f"requests keep failing: {outage}") from None
            return None
        if result is None:
            self.unmeasured += 1
            return None
        if item.key not in self._used:
            self._used.add(item.key)
            self.progress += result.usage
        # Only now are the failures known to be isolated. Those that stop a search are retried on resuming.
        if result.usage.calls and not replayed:
            for failed, cause in self._failing:
                self.receipts.gap(failed.key, str(cause))
            self._failing, self._streak = [], Streak()
        return result

    def _kind_of(self, outage: Outage) -> Failure:
        if not isinstance(outage, Unanswered):
            return "retried"
        # Until one run has worked, a refusal is no sign that the endpoint answers anything.
        return "refused" if self._used else "plain"
