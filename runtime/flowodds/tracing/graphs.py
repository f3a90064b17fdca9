"""Describe a given graph in the same terms as traced source, and traced source as a graph."""

import re
from collections.abc import Sequence

from flowodds.graph import Edge, Node
from flowodds.limits import MAX_TEXT_BYTES
from flowodds.tracing.record import TASK, Call, Failure, Result, Source, Trace

_FIELD = "response"
_OUTER_SLOTS = re.compile(r"(?:\s*[{}]\w+[{}])*\s*")  # read from either end


def trace_graph(nodes: Sequence[Node], edges: Sequence[Edge]) -> Trace:
    """Every node is one LLM call that sees the task. Nodes that feed no other give the answer."""
    if not nodes:
        return Trace("graph", failures=[Failure("no-nodes", "the graph has no nodes", certain=True)])
    position = {node.id: index for index, node in enumerate(nodes)}
    inputs: list[list[Source]] = [[TASK] for _ in nodes]
    for source, target in edges:
        inputs[position[target]].append((position[source], _FIELD))
    calls = [
        Call(
            node.operator,
            node.prompt,
            role=node.role,
            fields=(_FIELD,),
            inputs=tuple(sources),
            model=node.model,
            tools=node.tools,
        )
        for node, sources in zip(nodes, inputs, strict=True)
    ]
    producers = {position[source] for source, target in edges if source != target}
    sinks = [index for index in range(len(nodes)) if index not in producers] or [len(nodes) - 1]
    result = Result("reply", tuple((index, _FIELD) for index in sinks))
    return Trace("graph", calls, [result], llm_calls=(len(nodes), len(nodes)), paths=1)


def equivalent_graph(trace: Trace) -> tuple[tuple[Node, ...], tuple[Edge, ...], Trace]:
    """The plain graph that makes the same calls, and its trace.

    A node of a graph is handed the task and its inputs anyway, so slots at either end of a prompt are
    dropped. A retry or a further turn of a tool loop, which only some tasks need, is not a node of its own.
    """
    room = MAX_TEXT_BYTES // 8 // max(len(trace.calls), 1)  # a prompt is repeated in each call that uses it
    nodes: list[Node] = []
    place: list[int] = []
    for call in trace.calls:
        prompt = _without_outer_slots(call.prompt)[:room]
        repeated = (
            at
            for at, node in enumerate(nodes if call.odds < 0.9 else ())
            if (node.line, node.model) == (call.line, call.model) and prompt.startswith(node.prompt)
            if node.prompt or not prompt
        )
        place.append(next(repeated, len(nodes)))
        if place[-1] == len(nodes):
            id, role = f"n{len(nodes)}", call.role[:room]
            nodes.append(Node(id, prompt, role, call.operator, call.model, call.tools, line=call.line))
    links = dict.fromkeys((place[source], place[target]) for source, target in trace.links)
    edges = tuple((f"n{source}", f"n{target}") for source, target in links if source < target)
    graph = trace_graph(nodes, edges)
    if trace.returned:  # a judge that only steers feeds no other node, yet it does not give the answer
        answering = sorted({place[index] for index in trace.returned})
        graph.results = [Result("reply", tuple((index, _FIELD) for index in answering))]
    return tuple(nodes), edges, graph


def _without_outer_slots(prompt: str) -> str:
    for _ in range(2):
        prompt = _OUTER_SLOTS.sub("", prompt, count=1)[::-1]
    return prompt
