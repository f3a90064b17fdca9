"""Runs a prompt or a plain graph: one LLM call a node, and no code."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence

from flowodds import Task, Workflow
from flowodds.errors import InputError
from flowodds.graph import Node
from flowodds_search.graders import visible_part, with_public_tests
from flowodds_search.llm.endpoint import Message
from flowodds_search.placeholders import Filled, fill
from flowodds_search.session import Run


class GraphProgram:
    """Each node sees the task and the replies of the nodes that feed it. Those that feed none answer.

    A prompt that places the task, as with `{text}` or `{question}`, is the user's message. Any other is the
    system's, and the task is the user's. A node's `model` goes before the workflow's, and that before the
    session's.

    Args:
        tasks: those it will run on. A run is shown too little of a task to fill placeholders, so they are
            filled here, which also refuses a bad one before anything is spent.
        text_field: the name of the field that held the tasks' text, if it was not a usual one.
    """

    def __init__(
        self,
        workflow: Workflow,
        tasks: Sequence[Task] = (),
        *,
        text_field: str | None = None,
        temperature: float | None = None,
    ) -> None:
        self.workflow = workflow
        self._text_field, self._temperature = text_field, temperature
        self._label = workflow.origin or f"workflow {workflow.id!r}"
        self._steps = self._in_order()
        self._prompts = {(task.id, visible_part(task).text): self._filled(task) for task in tasks}

    def run(self, task: Task, run: Run) -> str:
        replies: dict[str, str] = {}
        for node in self._steps:
            replies[node.id] = run.converse(
                self.messages(node, task, replies),
                model=node.model or self.workflow.model,
                temperature=self._temperature,
            )
        feeding = {source for source, _ in self.workflow.edges}
        return "\n\n".join(replies[node.id] for node in self.workflow.nodes if node.id not in feeding)

    def messages(self, node: Node, task: Task, replies: dict[str, str]) -> list[Message]:
        """What one node is sent, given the replies so far."""
        prompt = (self._prompts.get((task.id, task.text)) or self._filled(task))[node.id]
        system = [f"Your role: {node.role}"] if node.role else []
        if prompt.has_task:
            user = [prompt.text]
        else:
            user = [with_public_tests(task)]
            system += [prompt.text] if prompt.text else []
        sources = dict.fromkeys(source for source, target in self.workflow.edges if target == node.id)
        user += [f"Reply from {source}:\n{replies[source]}" for source in sources]
        parts = {"system": system, "user": user}
        return [{"role": role, "content": "\n\n".join(texts)} for role, texts in parts.items() if texts]

    def _filled(self, task: Task) -> dict[str, Filled]:
        try:
            return {node.id: fill(node.prompt, task, self._text_field) for node in self._steps}
        except InputError as error:
            raise InputError(f"{self._label}: {error}") from None

    def _in_order(self) -> list[Node]:
        if self.workflow.code is not None:
            raise InputError(f"{self._label}: is source code, and only prompts and plain graphs can run here")
        nodes = {node.id: node for node in self.workflow.nodes}
        if not nodes:
            raise InputError(f"{self._label}: the graph has no nodes")
        for node in nodes.values():
            if node.tools:
                raise InputError(
                    f"{self._label}: node {node.id!r} uses tools, which a plain graph cannot run"
                )
        sorter = graphlib.TopologicalSorter[str](dict.fromkeys(nodes, ()))
        for source, target in self.workflow.edges:
            sorter.add(target, source)
        try:
            return [nodes[id] for id in sorter.static_order()]
        except graphlib.CycleError as error:
            raise InputError(f"{self._label}: its nodes form a cycle: {' -> '.join(error.args[1])}") from None
