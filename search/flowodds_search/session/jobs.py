"""What a session runs, and what it gives back."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple, Protocol

from flowodds import Task, Workflow
from flowodds.digest import digest
from flowodds_search.llm.caller import LLM, Caller
from flowodds_search.llm.caps import Usage
from flowodds_search.llm.endpoint import Message, Request
from flowodds_search.sandbox import Sandbox


class Run:
    """One execution of one workflow on one task, with a meter of its own. `model` is its default LLM."""

    def __init__(self, key: str, llm: LLM, caller: Caller, sandbox: Sandbox) -> None:
        self.key, self.sandbox, self.model = key, sandbox, llm.name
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
        request = Request(model or self.model, messages, self._llm.max_tokens, temperature, json)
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


class OnModel(NamedTuple):
    """Runs a program on another LLM at the executor's endpoint. Its workflow should name that LLM."""

    program: Program
    model: str

    @property
    def workflow(self) -> Workflow:
        return self.program.workflow

    def run(self, task: Task, run: Run) -> str:
        run.model = self.model
        return self.program.run(task, run)


class Graded(NamedTuple):
    """One job's outcome.

    Attributes:
        score: None without a grader, and 0 after the workflow's own failure, which is `error`.
        cost: dollars, or None without a price. Like `usage`, it leaves out a judge and failed attempts.
        seconds: the workflow's time, or None if any of its replies came from the journal.
    """

    answer: str
    score: float | None
    cost: float | None
    seconds: float | None
    error: str | None
    usage: Usage
