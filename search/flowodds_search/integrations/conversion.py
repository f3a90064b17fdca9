"""How the converters hand over a workflow, together with what they could not read."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

from flowodds import Workflow


class UnreadWarning(UserWarning):
    """Part of a graph or program was not read. The workflow's `extra["unread"]` lists the same."""


def converted(
    framework: str,
    nodes: list[dict[str, Any]],
    edges: Iterable[tuple[str, str]],
    unread: Iterable[str],
    *,
    id: str | None,
    model: str | None,
) -> Workflow:
    record = {"id": id, "model": model, "nodes": nodes, "edges": list(dict.fromkeys(edges))}
    return Workflow.from_dict({**record, "framework": framework, "unread": list(dict.fromkeys(unread))})


def warn_of_unread(workflow: Workflow) -> Workflow:
    if unread := workflow.extra["unread"]:
        message = f"not read from this {workflow.extra['framework']} workflow: {'; '.join(unread)}"
        warnings.warn(message, UnreadWarning, stacklevel=3)
    return workflow
