"""A LangGraph graph as a workflow."""

from __future__ import annotations

import functools
import graphlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from flowodds import Workflow
from flowodds.errors import InputError
from flowodds_search.integrations.conversion import Original, converted, warn_of_unread
from flowodds_search.integrations.hosts import import_host
from flowodds_search.integrations.references import is_prose, references

Edge = tuple[str, str]

_START, _END = "__start__", "__end__"
_MOST_DEPTH = 6


def to_workflow(
    graph: Any,
    *,
    prompts: Mapping[str, str | None] | None = None,
    id: str | None = None,
    model: str | None = None,
) -> Workflow:
    """One node for each LLM call of a `StateGraph`, compiled or not, and its subgraphs. No node is run.

    A node's prompt comes from `prompts`, or its metadata, or the templates and strings that its function
    refers to. What could not be read is listed in `extra["unread"]`, and raised as an `UnreadWarning`.

    Args:
        prompts: by node name, "outer:inner" within a subgraph. None marks a node that calls no LLM.
        model: the LLM of nodes whose own is not found.
    """
    if isinstance(graph, import_host("langgraph.graph", "langgraph").StateGraph):
        graph = graph.compile()
    if not isinstance(graph, import_host("langgraph.pregel", "langgraph").Pregel):
        raise InputError(f"expected a LangGraph graph, not {type(graph).__name__}")
    drawn, prompts = graph.get_graph(xray=True), prompts or {}
    if unknown := [name for name in prompts if name not in drawn.nodes]:
        names = ", ".join(name for name in drawn.nodes if not _is_terminal(name))
        raise InputError(f"prompts names {unknown[0]!r}, but the graph's nodes are: {names}")
    edges = [(edge.source, edge.target) for edge in drawn.edges]
    nodes: dict[str, dict[str, Any]] = {}
    tools: dict[str, list[str]] = {}
    unread = list(_hidden_routes(graph, ""))
    for name, node in drawn.nodes.items():
        stated = {**(node.metadata or {}), **({"prompt": prompts[name]} if name in prompts else {})}
        if isinstance(found := getattr(node.data, "tools_by_name", None), Mapping):
            tools[name] = list(found)
        elif not _is_terminal(name) and stated.get("prompt", "") is not None:
            nodes[name] = _read_node(name, node.data, stated, unread)
    for source, target in edges:
        if source in nodes and target in tools:
            nodes[source]["tools"] = list(dict.fromkeys([*nodes[source]["tools"], *tools[target]]))
    reached = {target for _, target in edges}
    unread += [f"what leads to {name}" for name in nodes if name not in reached]
    choosers = [edge.source for edge in drawn.edges if edge.conditional and not _is_terminal(edge.target)]
    unread += [f"which branch follows {name} (all are counted)" for name in choosers]
    # In a graph where every node feeds another, the scorer takes the answer from the last.
    final = {source for source, target in _bridged(edges, {*nodes, _END}) if target == _END}
    edges = _bridged(edges, set(nodes))
    if _has_cycle(edges):
        unread.append("how often the loops repeat (each node is counted once)")
    ordered = [nodes[name] for name in sorted(nodes, key=final.__contains__)]
    return warn_of_unread(
        converted("LangGraph", ordered, edges, unread, id=id, model=model, original=Original(graph))
    )


def _is_terminal(name: str) -> bool:
    return name.rpartition(":")[2] in (_START, _END)


def _hidden_routes(graph: Any, prefix: str) -> Iterator[str]:
    for source, branches in getattr(getattr(graph, "builder", None), "branches", {}).items():
        if any(branch.ends is None for branch in branches.values()):
            yield f"where the router after {prefix}{source} leads (it has no path_map or Literal hint)"
    for name, subgraph in graph.get_subgraphs():
        yield from _hidden_routes(subgraph, f"{prefix}{name}:")


def _bridged(edges: list[Edge], kept: set[str]) -> list[Edge]:
    """The edges among the kept nodes, with each path through the others as one edge."""
    following: dict[str, list[str]] = {}
    for source, target in edges:
        following.setdefault(source, []).append(target)
    bridged = []
    for source in filter(kept.__contains__, following):
        targets = list(following[source])
        for target in targets:
            if target in kept:
                bridged.append((source, target))
            else:
                targets += [beyond for beyond in following.get(target, []) if beyond not in targets]
    return bridged


def _has_cycle(edges: list[Edge]) -> bool:
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for source, target in edges:
        sorter.add(target, source)
    try:
        sorter.prepare()
    except graphlib.CycleError:
        return True
    return False


def _read_node(name: str, runnable: Any, stated: Mapping[str, Any], unread: list[str]) -> dict[str, Any]:
    contents = _Contents(runnable)
    prompt = stated.get("prompt")
    if prompt is None:
        prompt = "\n".join(dict.fromkeys(contents.templates or contents.strings))
        if not prompt:
            unread.append(
                f"the prompt of {name}" + ("" if contents.models else ", or whether it calls an LLM")
            )
        elif not contents.templates:
            unread.append(f"the exact prompt of {name} (the strings in its function stand in)")
    return {
        "id": name,
        "prompt": prompt,
        "role": stated.get("role", name.rpartition(":")[2]),
        "operator": stated.get("operator"),
        "model": stated.get("model") or next(filter(None, contents.models), None),
        "tools": stated.get("tools", []),
    }


class _Contents:
    """The prompt templates, models and prose that a node refers to, through chains and closures."""

    def __init__(self, runnable: Any) -> None:
        self._prompts = import_host("langchain_core.prompts", "langgraph")
        self._messages = import_host("langchain_core.messages", "langgraph")
        self._models = import_host("langchain_core.language_models", "langgraph")
        self._runnables = import_host("langchain_core.runnables", "langgraph")
        self.templates: list[str] = []
        self.strings: list[str] = []
        self.models: list[str | None] = []
        self._seen: dict[int, Any] = {}
        self._home: str | None = None
        self._visit(runnable, 0)

    def _visit(self, value: Any, depth: int) -> None:
        if depth <= _MOST_DEPTH and id(value) not in self._seen:
            self._seen[id(value)] = value
            for part in self._open(value):
                self._visit(part, depth + 1)

    def _open(self, value: Any) -> list[Any]:
        """Keep what the value says itself, and return what lies inside it."""
        if isinstance(value, str):
            if is_prose(value):
                self.strings.append(value.strip())
        elif isinstance(value, self._prompts.PromptTemplate):
            self.templates.append(value.template)
        elif isinstance(value, self._messages.BaseMessage):
            self.templates += [value.content] if isinstance(value.content, str) else []
        elif isinstance(value, self._prompts.ChatPromptTemplate):
            return [getattr(message, "prompt", message) for message in value.messages]
        elif isinstance(value, self._models.BaseLanguageModel):
            names = (getattr(value, field, None) for field in ("model_name", "model", "model_id"))
            self.models.append(next((name for name in names if isinstance(name, str)), None))
        elif isinstance(value, self._runnables.Runnable):
            steps = getattr(value, "steps", None)
            return steps or [getattr(value, part, None) for part in ("bound", "runnable", "func", "afunc")]
        elif isinstance(value, functools.partial):
            return [value.func, *value.args, *value.keywords.values()]
        elif inspect.isfunction(value) or inspect.ismethod(value):
            return self._references(value)
        return []

    def _references(self, callable_: Any) -> list[Any]:
        function = inspect.unwrap(getattr(callable_, "__func__", callable_))
        # Functions from other modules are libraries, whose strings are error messages.
        self._home = self._home or function.__module__
        if function.__module__ != self._home:
            return []
        return references(callable_, constants=not self._home.startswith(("langgraph.", "langchain")))
