"""Workflow graphs, and their native JSON form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from flowodds.errors import InputError, LimitError
from flowodds.limits import MAX_EDGES, MAX_NODES

Edge = tuple[str, str]
_TEXT_FIELDS = ("prompt", "role", "operator", "model")


@dataclass(frozen=True, slots=True)
class Node:
    """One step of a workflow. `fields` and `line` are known for traced calls; `extra` keeps unknown keys."""

    id: str
    prompt: str = ""
    role: str = ""
    operator: str = ""
    model: str | None = None
    tools: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    line: int | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {"id": self.id}
        record.update({name: getattr(self, name) for name in _TEXT_FIELDS if getattr(self, name)})
        if self.tools:
            record["tools"] = list(self.tools)
        return {**record, **self.extra}


def parse_graph(nodes: Any, edges: Any, label: str) -> tuple[tuple[Node, ...], tuple[Edge, ...]]:
    """Validate the "nodes" and "edges" of a native record. `label` starts each error message."""
    if not isinstance(nodes, list | tuple):
        raise InputError(f'{label}: "nodes" must be a list, not {type(nodes).__name__}')
    if not isinstance(edges, list | tuple):
        raise InputError(f'{label}: "edges" must be a list, not {type(edges).__name__}')
    if len(nodes) > MAX_NODES:
        raise LimitError(f"{label} has {len(nodes):,} nodes, over the limit of {MAX_NODES:,}")
    if len(edges) > MAX_EDGES:
        raise LimitError(f"{label} has {len(edges):,} edges, over the limit of {MAX_EDGES:,}")
    parsed = tuple(_parse_node(node, f"{label}, node {number}") for number, node in enumerate(nodes, 1))
    ids: set[str] = set()
    for node in parsed:
        if node.id in ids:
            raise InputError(f"{label}: two nodes have the id {node.id!r}")
        ids.add(node.id)
    return parsed, tuple(_parse_edge(edge, ids, f"{label}, edge {n}") for n, edge in enumerate(edges, 1))


def parse_id(value: Any, label: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError(f"{label}: an id must be a string or an integer, not {type(value).__name__}")
    return str(value)


def _parse_node(record: Any, label: str) -> Node:
    if isinstance(record, Node):
        return record
    if not isinstance(record, Mapping) or "id" not in record:
        raise InputError(f'{label}: expected an object with an "id"')
    for name in _TEXT_FIELDS:
        if not isinstance(record.get(name), str | None):
            raise InputError(f'{label}: "{name}" must be a string, not {type(record[name]).__name__}')
    tools = record.get("tools") or ()
    if not isinstance(tools, list | tuple) or not all(isinstance(tool, str) for tool in tools):
        raise InputError(f'{label}: "tools" must be a list of names')
    return Node(
        id=parse_id(record["id"], label),
        prompt=record.get("prompt") or "",
        role=record.get("role") or "",
        operator=record.get("operator") or "",
        model=record.get("model") or None,
        tools=tuple(tools),
        extra={key: value for key, value in record.items() if key not in ("id", "tools", *_TEXT_FIELDS)},
    )


def _parse_edge(edge: Any, ids: set[str], label: str) -> Edge:
    if not isinstance(edge, list | tuple) or len(edge) != 2:
        raise InputError(f"{label}: expected a [from, to] pair")
    source, target = parse_id(edge[0], label), parse_id(edge[1], label)
    for end in (source, target):
        if end not in ids:
            raise InputError(f"{label}: there is no node {end!r}")
    return source, target
