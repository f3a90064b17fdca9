"""Runs a workflow written as ADAS code: the parent's side of the agents that it calls."""

from __future__ import annotations

import json
import math
from typing import Any, NamedTuple

from flowodds import Task, Workflow
from flowodds_search.errors import WorkflowFailure
from flowodds_search.graders import with_public_tests
from flowodds_search.llm.replies import json_object
from flowodds_search.session import Run

SOURCE = "workflow.py"


class CodeProgram(NamedTuple):
    workflow: Workflow

    def run(self, task: Task, run: Run) -> str:
        return run.sandbox.run_workflow(
            self.workflow.code or "",
            with_public_tests(task),
            lambda request: _answer(request, run),
            seed=run.key,
        )


def _answer(request: Any, run: Run) -> dict[str, Any]:
    """Serve one agent call. The request comes from untrusted code, so nothing about its shape is assumed."""
    try:
        fields = [str(name) for name in request["fields"]]
        system = (
            f"You are a {request['role']}. Reply with one JSON object, and nothing else, "
            f"that has exactly these keys: {json.dumps(fields)}."
        )
        sections = [_section(*item) for item in request["inputs"]]
        user = "\n\n".join([*sections, f"## What to do\n{request['instruction']}"])
        temperature = float(request["temperature"])
    except (LookupError, TypeError, ValueError, OverflowError):
        raise WorkflowFailure("sent a malformed agent request") from None
    temperature = min(max(temperature, 0.0), 2.0) if math.isfinite(temperature) else 0.5
    text = run.ask(system, user, temperature=temperature, json=True)
    values = json_object(text) or {}
    # A model that ignores the format has still replied, and its text is better than nothing.
    missing = "" if values.keys() & set(fields) else text
    return {name: values.get(name, missing) for name in fields}


def _section(name: str, author: str, content: str, iteration: int) -> str:
    if name == "task":
        return f"## Task\n{content}"
    attempt = f", round {iteration + 1}" if iteration >= 0 else ""
    return f"## {name} (from {author}{attempt})\n{content}"
