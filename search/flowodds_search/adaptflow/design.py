"""A workflow written as ADAS code."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flowodds import Task, Workflow
from flowodds.readers.files.decoding import read_text
from flowodds_search.files import field
from flowodds_search.loop import Start
from flowodds_search.loop.code import SOURCE, CodeProgram
from flowodds_search.session import OnModel, Program

__all__ = ["CodeProgram", "Design", "describe_start"]


@dataclass(frozen=True)
class Design:
    """`code` defines forward(self, taskInfo). `thought` is its author's reasoning.

    `model` is the LLM that a search chose for it in place of the executor.
    """

    name: str
    thought: str
    code: str
    model: str | None = None

    @property
    def identity(self) -> tuple[str, str | None]:
        return self.code, self.model

    @property
    def runs_code(self) -> bool:
        return True

    def program(self, model: str) -> Program:
        program = CodeProgram(Workflow.from_code(self.code, model=self.model or model))
        return OnModel(program, self.model) if self.model else program

    def programs(self, tasks: Sequence[Task], model: str) -> list[Program]:
        return [self.program(model)] * len(tasks)

    def on(self, model: str | None) -> Design:
        name = self.name.removesuffix(f" on {self.model}") + (f" on {model}" if model else "")
        return Design(name, self.thought, self.code, model)

    def write(self, folder: Path) -> dict[str, Any]:
        (folder / SOURCE).write_text(self.code, "utf-8", "replace")
        return {"name": self.name, "thought": self.thought} | ({"llm": self.model} if self.model else {})

    @classmethod
    def read(cls, file: Path, manifest: Mapping[str, Any]) -> Design:
        name, thought, model = (field(manifest, name, str, file, "") for name in ("name", "thought", "llm"))
        return cls(name, thought, read_text(file.with_name(SOURCE)), model or None)


def describe_start(start: Start) -> Design:
    """The user's workflow as the optimizer sees it. A prompt or a graph is told in comments."""
    workflow = start.workflow
    lines = ["# Plain LLM calls, each of which sees the task. The last one's reply is the answer."]
    for node in workflow.nodes if workflow.code is None else ():
        sources = ", ".join(json.dumps(source) for source, target in workflow.edges if target == node.id)
        prompt = json.dumps(" ".join(filter(None, [node.role, node.prompt])), ensure_ascii=False)
        lines.append(f"# {json.dumps(node.id)}{sources and f', given the replies of {sources}'}: {prompt}")
    thought = "The user's own workflow, which is the one to beat. Keep what it knows about the tasks."
    return Design(start.name, thought, workflow.code or "\n".join(lines) + "\n")
