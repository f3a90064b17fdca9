"""A chain of agents and tools, each of which is handed the output of the one before."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from flowodds import Task, Workflow
from flowodds.errors import FlowoddsError, InputError
from flowodds.graph import Node
from flowodds_search.agentxray.tools import EXECUTING, TOOLS, Tool
from flowodds_search.errors import SearchStopped, WorkflowFailure
from flowodds_search.files import field, names
from flowodds_search.graders import with_public_tests
from flowodds_search.session import Run

_FINDINGS_SHOWN = 10
CODE_FORMAT = "Put any code in fenced blocks, each after a line with its file name."


@dataclass(frozen=True)
class Agent:
    """One LLM call. `model` None is the executor. Its own `tools` look over what it writes."""

    role: str
    profile: str
    pattern: str
    instruction: str
    model: str | None = None
    tools: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.role} ({', '.join([self.pattern, *filter(None, [self.model]), *self.tools])})"


Step = Agent | str
"""An agent, or the name of a tool."""


@dataclass(frozen=True)
class Chain:
    """`output_format` is added to every agent's instruction."""

    steps: tuple[Step, ...]
    output_format: str = ""
    toolbox: Mapping[str, Tool] = dataclasses.field(default_factory=lambda: TOOLS, compare=False, repr=False)

    @property
    def name(self) -> str:
        return " > ".join(map(str, self.steps))

    @property
    def runs_code(self) -> bool:
        return any(EXECUTING.intersection(tools_of(step)) for step in self.steps)

    def workflow(self, model: str) -> Workflow:
        """A node per agent. A tool step joins the tools of the agent before it."""
        nodes: list[Node] = []
        for step in self.steps:
            if isinstance(step, Agent):
                nodes.append(
                    Node(str(len(nodes)), self.prompt(step), step.role, step.pattern, step.model, step.tools)
                )
            elif nodes:
                nodes[-1] = dataclasses.replace(nodes[-1], tools=(*nodes[-1].tools, step))
        edges = tuple((str(index), str(index + 1)) for index in range(len(nodes) - 1))
        return Workflow(graph=(tuple(nodes), edges), model=model)

    def prompt(self, agent: Agent) -> str:
        return " ".join(filter(None, [agent.profile, agent.instruction, self.output_format]))

    def programs(self, tasks: Sequence[Task], model: str) -> list[ChainProgram]:
        return [ChainProgram(self, self.workflow(model))] * len(tasks)

    def write(self, folder: Path) -> dict[str, Any]:
        steps = [
            dataclasses.asdict(step) if isinstance(step, Agent) else {"tool": step} for step in self.steps
        ]
        return {"output_format": self.output_format, "steps": steps}

    @classmethod
    def read(cls, file: Path, manifest: Mapping[str, Any], toolbox: Mapping[str, Tool]) -> Chain:
        steps: list[Step] = []
        for number, record in enumerate(field(manifest, "steps", list, file), 1):
            place = f"{file}, step {number}"
            if not (step := field(record, "tool", str, place, "")):
                texts = {
                    name: field(record, name, str, place, "")
                    for name in ("profile", "pattern", "instruction")
                }
                model, tools = (
                    field(record, "model", str, place, "") or None,
                    names(record, "tools", place, []),
                )
                steps.append(Agent(field(record, "role", str, place), **texts, model=model, tools=tools))
            else:
                steps.append(step)
            require_tools(tools_of(steps[-1]), toolbox, place)
        if not any(isinstance(step, Agent) for step in steps):
            raise InputError(f"{file}: the chain has no agent")
        return cls(tuple(steps), field(manifest, "output_format", str, file, ""), toolbox)


class ChainProgram(NamedTuple):
    """Runs the chain from step `start`, given the output of the steps before it."""

    chain: Chain
    workflow: Workflow
    start: int = 0
    previous: str = ""

    def run(self, task: Task, run: Run) -> str:
        output = self.previous
        for step in self.chain.steps[self.start :]:
            if isinstance(step, Agent):
                handover = f"\n\nThe previous step produced:\n{output}" if output else ""
                system = f"You are the {step.role}. {self.chain.prompt(step)}"
                output = run.ask(
                    system, with_public_tests(task) + handover, model=step.model, temperature=1.0
                )
                if not output.strip():
                    raise WorkflowFailure(f"the {step.role} wrote nothing")
            for name in tools_of(step):
                output += self._findings(name, output, task, run)
        return output

    def _findings(self, name: str, output: str, task: Task, run: Run) -> str:
        try:
            findings = list(self.chain.toolbox[name](output, task, run.sandbox))[:_FINDINGS_SHOWN]
        except FlowoddsError:
            raise
        except Exception as error:
            raise SearchStopped(f"the tool {name} failed: {error!r}") from error
        # An output that was cut off inside a block would take the findings for code.
        closing = "\n```" if output.count("```") % 2 else ""
        return (
            f"{closing}\n\nFindings of {name}:\n" + "\n".join(f"- {item}" for item in findings)
            if findings
            else ""
        )


def tools_of(step: Step) -> tuple[str, ...]:
    return step.tools if isinstance(step, Agent) else (step,)


def require_tools(wanted: Sequence[str], toolbox: Mapping[str, Tool], place: object) -> None:
    for name in wanted:
        if name not in toolbox:
            raise InputError(
                f"{place}: there is no tool {name!r}; choose from {', '.join(toolbox)}, or see --tools"
            )
