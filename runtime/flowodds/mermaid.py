"""Draw a workflow as a Mermaid flowchart."""

from flowodds.graph import Node
from flowodds.tracing.record import TASK
from flowodds.workflow import Workflow

_LABEL_LENGTH = 48


def to_mermaid(workflow: Workflow) -> str:
    """Calls that only run on some paths get a dashed outline."""
    trace = workflow.trace
    lines = ["flowchart TD", "    task([task])"]
    for index, (node, call) in enumerate(zip(workflow.nodes, trace.calls, strict=True)):
        lines.append(f'    n{index}["{_label(node)}"]')
        if call.odds < 0.999:
            lines.append(f"    style n{index} stroke-dasharray: 4 4")
        # Every node of a given graph sees the task; arrows to all of them would hide its shape.
        if TASK in call.inputs and (trace.dialect != "graph" or len(call.inputs) == 1):
            lines.append(f"    task --> n{index}")
    lines += [f"    n{source} --> n{target}" for source, target in trace.links]
    lines.append("    answer([answer])")
    lines += [f"    n{index} --> answer" for index in sorted(trace.returned)]
    return "\n".join(lines)


def _label(node: Node) -> str:
    title = node.role or node.operator or node.id
    prompt = " ".join(node.prompt[: 4 * _LABEL_LENGTH].split())
    rows = [f"{title} (line {node.line})" if node.line else title, node.model or "", prompt]
    return "<br/>".join(_escape(row) for row in rows if row)


def _escape(text: str) -> str:
    if len(text) > _LABEL_LENGTH:
        text = text[: _LABEL_LENGTH - 3] + "..."
    text = "".join(character if character.isprintable() else " " for character in text)
    return "".join(c if c.isalnum() or c in " .,_-()?!'" else f"#{ord(c)};" for c in text)
