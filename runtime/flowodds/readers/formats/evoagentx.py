"""The JSON that EvoAgentX saves for a WorkFlowGraph, or for a sequential graph with its list of tasks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice, pairwise
from typing import Any

from flowodds.errors import InputError, LimitError
from flowodds.limits import MAX_EDGES, MAX_NODES
from flowodds.workflow import Workflow

FIELDS = ("class_name", "goal", "tasks")
_TEMPLATE_PARTS = ("instruction", "context", "constraints", "demonstrations")

Record = Mapping[str, Any]


def is_graph(record: Record) -> bool:
    """Its steps have a name, where a native graph's have an id."""
    steps = record.get("nodes", record.get("tasks"))
    first = steps[0] if isinstance(steps, list) and steps else None
    if isinstance(first, dict) and "id" in first:
        return False
    if str(record.get("class_name")).endswith("WorkFlowGraph"):
        return True
    return "goal" in record and isinstance(first, dict) and "outputs" in first


def read_graph(record: Record, id: str) -> Workflow:
    """A node for each agent of each step. As in EvoAgentX, an output feeds every input of the same name."""
    steps = _objects(record, "nodes" if "nodes" in record else "tasks", "the graph")
    if len(steps) > MAX_NODES:
        raise LimitError(f"the graph has {len(steps):,} nodes, over the limit of {MAX_NODES:,}")
    nodes: list[dict[str, Any]] = []
    edges: list[tuple[str, str]] = []
    first, last, unread = {}, {}, []
    for number, step in enumerate(steps, 1):
        name = step.get("name")
        if not isinstance(name, str) or not name:
            raise InputError(f'step {number} has no "name"')
        agents = step.get("agents") or [step]
        if not isinstance(agents, list):
            raise InputError(f'step {name!r}: "agents" must be a list')
        ids = [name, *(f"{name}/{place}" for place in range(2, len(agents) + 1))]
        for node_id, agent in zip(ids, agents, strict=True):
            node = _node(node_id, agent if isinstance(agent, dict) else {})
            if not node["prompt"]:
                node["prompt"] = _text(step.get("description"))
                unread.append(f"the prompt of {node_id}, which is not saved (its description stands in)")
            nodes.append(node)
        edges += pairwise(ids)
        first[name], last[name] = ids[0], ids[-1]
    for source, target in _links(record, steps):
        for end in (source, target):
            if not isinstance(end, str) or end not in first:
                raise InputError(f"an edge names the step {end!r}, which does not exist")
        edges.append((last[source], first[target]))
    extra = {name: value for name, value in (("goal", record.get("goal")), ("unread", unread)) if value}
    graph = {"nodes": nodes, "edges": list(dict.fromkeys(edges))}
    return Workflow.from_dict({"id": record.get("id") or id, "model": _model(record), **graph, **extra})


def _links(record: Record, steps: list[Record]) -> list[tuple[Any, Any]]:
    producers = defaultdict(list)
    for step in steps:
        for output in _objects(step, "outputs", f"step {step['name']!r}"):
            producers[str(output.get("name"))].append(step["name"])
    inferred = (
        (source, step["name"])
        for step in steps
        for given in _objects(step, "inputs", f"step {step['name']!r}")
        for source in producers.get(str(given.get("name")), ())
    )
    links = [(edge.get("source"), edge.get("target")) for edge in _objects(record, "edges", "the graph")]
    links += islice(inferred, MAX_EDGES + 1)
    if len(links) > MAX_EDGES:
        raise LimitError(f"the graph is over the limit of {MAX_EDGES:,} edges")
    return [(source, target) for source, target in links if source != target or source is None]


def _node(id: str, agent: Record) -> dict[str, Any]:
    template = agent.get("prompt_template")
    parts = [template.get(part) for part in _TEMPLATE_PARTS] if isinstance(template, dict) else [template]
    prompt = _text(parts) or _text(agent.get("prompt"))
    tools = agent.get("tool_names")
    return {
        "id": id,
        "prompt": prompt and _text([agent.get("system_prompt"), prompt]),
        "model": _model(agent),
        "tools": [tool for tool in tools if isinstance(tool, str)] if isinstance(tools, list) else [],
    }


def _model(record: Record) -> Any:
    settings = record.get("llm_config")
    return (settings if isinstance(settings, dict) else record).get("model")


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        parts = map(_text, value.values() if isinstance(value, dict) else value)
        return "\n".join(part for part in parts if part)
    return "" if value is None else str(value)


def _objects(record: Record, field: str, owner: str) -> list[Record]:
    items = record.get(field) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f'{owner}: "{field}" must be a list of objects')
    return items
