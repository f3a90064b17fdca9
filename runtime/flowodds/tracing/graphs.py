"""Describe a given graph in the same terms as traced source."""

from collections.abc import Sequence

from flowodds.graph import Edge, Node
from flowodds.tracing.record import TASK, Call, Failure, Result, Source, Trace

_FIELD = "response"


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
