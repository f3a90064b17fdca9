"""How the converters hand over a workflow, together with what they could not read."""

from __future__ import annotations

import secrets
import warnings
from collections.abc import Iterable
from typing import Any

from flowodds import Workflow
from flowodds.digest import digest
from flowodds.storage.identity import identify


class UnreadWarning(UserWarning):
    """Part of a graph or program was not read. The workflow's `extra["unread"]` lists the same."""


class Original:
    """A digest of a framework's object, which covers what nodes leave out, such as settings and demos.

    If the object cannot be read, `fingerprint` is None, and `name` sets it apart within this process.
    """

    def __init__(self, value: Any) -> None:
        self.fingerprint = identify(value)
        self.name = self.fingerprint or secrets.token_hex()


def converted(
    framework: str,
    nodes: list[dict[str, Any]],
    edges: Iterable[tuple[str, str]],
    unread: Iterable[str],
    *,
    id: str | None,
    model: str | None,
    original: Original,
) -> Workflow:
    record: dict[str, Any] = {"id": id, "model": model, "nodes": nodes, "edges": list(dict.fromkeys(edges))}
    record |= {"framework": framework, "unread": list(dict.fromkeys(unread))}
    record["fingerprint"] = original.fingerprint or (None if id is None else digest(str(id)))
    if id is None:
        record["id"] = f"w-{digest(Workflow.from_dict(record).key, original.name)[:12]}"
    return Workflow.from_dict(record)


def warn_of_unread(workflow: Workflow) -> Workflow:
    if unread := workflow.extra["unread"]:
        message = f"not read from this {workflow.extra['framework']} workflow: {'; '.join(unread)}"
        warnings.warn(message, UnreadWarning, stacklevel=3)
    return workflow
