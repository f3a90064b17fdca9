"""The user's own workflow or prompt, and the plain call that stands in for one."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from flowodds import Task, Workflow, load
from flowodds.errors import InputError
from flowodds.graph import Node
from flowodds_search.files import field
from flowodds_search.graders import with_public_tests
from flowodds_search.loop.code import SOURCE, CodeProgram
from flowodds_search.placeholders import fill
from flowodds_search.programs import GraphProgram
from flowodds_search.session import Program, Run

_RUNNABLE = "a prompt file, a plain graph without tools, or code that defines forward(self, taskInfo)"
# Text with a placeholder cannot be filled for this task, and any other comes back unchanged.
_NO_TASK = Task("\0")


@dataclass(frozen=True)
class Start:
    """What a search has to beat: a prompt, a plain graph, or ADAS or AdaptFlow code.

    `text_field` names the field that held the tasks' text, for a placeholder of that name.
    """

    workflow: Workflow
    text_field: str | None = None

    def __post_init__(self) -> None:
        code, label = self.workflow.code, self.workflow.label
        if code is None:
            GraphProgram(self.workflow)
        elif self.workflow.trace.dialect != "adas" or "def forward(" not in code:
            failures = [f for f in self.workflow.trace.failures if f.code == "syntax-error"]
            cause = f"line {failures[0].line}: {failures[0].message}" if failures else ""
            raise InputError(
                f"{label}: {cause or 'this code needs its own framework, and a search cannot run it'}. "
                f"A start is {_RUNNABLE}; `flowodds compare --evaluate` measures any other workflow"
            )

    @classmethod
    def of(cls, start: StartLike, text_field: str | None = None) -> Start | None:
        if start is None or isinstance(start, Start):
            return start
        workflows = [start] if isinstance(start, Workflow) else load(start)
        if len(workflows) > 1:
            raise InputError(
                f"{start}: it holds {len(workflows)} workflows, and a search starts from one; "
                "`flowodds race` finds the best of several"
            )
        return cls(workflows[0], text_field)

    @property
    def name(self) -> str:
        return f"your workflow ({self.workflow.id})"

    @property
    def runs_code(self) -> bool:
        return self.workflow.code is not None

    @property
    def models(self) -> list[str]:
        named = [] if self.runs_code else [self.workflow.model, *(node.model for node in self.workflow.nodes)]
        return list(dict.fromkeys(filter(None, named)))

    def plain_steps(self) -> list[Node]:
        """The nodes whose prompts have no placeholder, and so can be steps of other workflows."""
        nodes = () if self.runs_code else self.workflow.nodes
        return [node for node in nodes if node.prompt.strip() and _is_plain(node.prompt)]

    def program(self, tasks: Sequence[Task], model: str) -> Program:
        if self.workflow.code is not None:
            return CodeProgram(Workflow.from_code(self.workflow.code, model=model))
        workflow = Workflow.from_dict({"model": model, **self.workflow.to_dict()})
        workflow.origin = self.workflow.origin
        return GraphProgram(workflow, tasks, text_field=self.text_field)

    def programs(self, tasks: Sequence[Task], model: str) -> list[Program]:
        return [self.program(tasks, model)] * len(tasks)

    def write(self, folder: Path) -> dict[str, Any]:
        if self.workflow.code is None:
            record = {"workflow": self.workflow.to_dict(), "task_field": self.text_field}
            return {"method": "start", "name": self.name, **record}
        (folder / SOURCE).write_text(self.workflow.code, "utf-8", "replace")
        return {"method": "adaptflow", "name": self.name, "thought": "", "by_user": True}

    @classmethod
    def read(cls, file: Path, manifest: Mapping[str, Any]) -> Start:
        record = field(manifest, "workflow", dict, file)
        try:
            return cls(Workflow.from_dict(record), field(manifest, "task_field", str, file, "") or None)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None


StartLike = Start | Workflow | str | os.PathLike[str] | None


class PlainCall(NamedTuple):
    """The task, sent once with no more than the form that its answer should take."""

    instruction: str
    workflow: Workflow

    @classmethod
    def asking_for(cls, answer_format: str, model: str) -> PlainCall:
        ending = answer_format and f" End with 'Answer:' and then {answer_format}."
        instruction = f"You are the assistant. Do the task.{ending}"
        return cls(instruction, Workflow(graph=((Node("call", instruction),), ()), model=model))

    def run(self, task: Task, run: Run) -> str:
        return run.ask(self.instruction, with_public_tests(task))


def _is_plain(prompt: str) -> bool:
    try:
        return fill(prompt, _NO_TASK).text == prompt
    except InputError:
        return False
