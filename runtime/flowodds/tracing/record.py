"""What tracing learns about a workflow."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from flowodds.findings import UNREADABLE
from flowodds.graph import Edge, Node

# One output of one call: (index into Trace.calls, field name).
Source = tuple[int, str]
TASK: Source = (-1, "task")
Part = Literal["code", "prompts"]


@dataclass(slots=True)
class Call:
    """One use of an agent, operator or tool. A call in a loop is recorded once per turn.

    Attributes:
        prompt: the fixed wording, with `{field}` where a reply or the task is inserted.
        inputs: the earlier outputs that reach it, and TASK if the task does.
        dropped: the kinds of input that were passed and that the framework ignores.
        odds: the rough share of tasks on which it runs.
    """

    operator: str
    prompt: str = ""
    name: str = ""
    role: str = ""
    fields: tuple[str, ...] = ()
    inputs: tuple[Source, ...] = ()
    dropped: tuple[str, ...] = ()
    model: str | None = None
    temperature: float | None = None
    tools: tuple[str, ...] = ()
    llm_calls: tuple[int, int] = (1, 1)
    line: int | None = None
    odds: float = 1.0


class Result(NamedTuple):
    """What one path returns.

    Attributes:
        form: "reply" (one output, or a choice among several), "text" (outputs inside other wording),
            "constant", "none", "list", "mapping", "nested" (a message inside a message), "task" or "unknown".
        edits: what was applied to the reply on the way, such as "strip" or "vote".
    """

    form: str
    sources: tuple[Source, ...] = ()
    edits: tuple[str, ...] = ()
    text: str = ""
    line: int | None = None
    odds: float = 1.0


class Failure(NamedTuple):
    """An exception that ends a path. `certain` means that every path is known to end in one."""

    code: str
    message: str
    line: int | None = None
    part: Part = "code"
    odds: float = 1.0
    certain: bool = False


class Hazard(NamedTuple):
    """Something doubtful that does not stop the workflow, or a limit of the trace itself."""

    code: str
    message: str
    line: int | None = None


@dataclass
class Trace:
    """The union of the explored paths. The odds of `results` and `failures` add up to 1."""

    dialect: str
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    llm_calls: tuple[int, int] = (0, 0)
    # Calls whose replies choose a branch. They matter even if nothing they wrote is returned.
    steering: frozenset[int] = frozenset()
    paths: int = 0
    steps: int = 0

    @property
    def incomplete(self) -> bool:
        """Whether the workflow may do things that this trace lacks."""
        skipped = any(hazard.code in ("cut-short", "not-followed", UNREADABLE) for hazard in self.hazards)
        return skipped or not (self.calls or self.failures)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(
            Node(
                id=f"n{index}",
                prompt=call.prompt,
                role=call.role or call.name,
                operator=call.operator,
                model=call.model,
                tools=call.tools,
                fields=call.fields,
                line=call.line,
            )
            for index, call in enumerate(self.calls)
        )

    @cached_property
    def links(self) -> list[tuple[int, int]]:
        """(producer, consumer) pairs of indices into `calls`."""
        pairs = ((source, index) for index, call in enumerate(self.calls) for source, _ in call.inputs)
        return [pair for pair in dict.fromkeys(pairs) if pair[0] >= 0]

    @property
    def edges(self) -> tuple[Edge, ...]:
        return tuple((f"n{source}", f"n{target}") for source, target in self.links)

    @cached_property
    def returned(self) -> set[int]:
        """The calls whose output is returned on some path."""
        return {source for result in self.results for source, _ in result.sources if source >= 0}

    def upstream(self, calls: set[int]) -> set[int]:
        """These calls and all that feed them. It includes -1 if the task reaches any."""
        found, waiting = set(calls), list(calls)
        while waiting:
            index = waiting.pop()
            for source, _ in self.calls[index].inputs if index >= 0 else ():
                if source not in found:
                    found.add(source)
                    waiting.append(source)
        return found
