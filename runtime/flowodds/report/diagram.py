"""A workflow's graph as SVG, laid out in layers from left to right."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from flowodds.graph import Node
from flowodds.report.markup import text
from flowodds.workflow import Workflow

_MAX_NODES = 60
_MAX_EDGES = 400
_BOX_WIDTH, _BOX_HEIGHT = 150, 42
_COLUMN, _ROW, _MARGIN = 194, 56, 34

Point = tuple[float, float]


def render_diagram(workflow: Workflow, marker: str) -> str:
    """`marker` is an id for the arrowhead, unique within the page."""
    nodes = workflow.nodes[:_MAX_NODES]
    if not nodes:
        return '<p class="quiet">No steps were found.</p>'
    returned = workflow.trace.returned
    links = (link for link in dict.fromkeys(workflow.trace.links) if max(link) < len(nodes))
    edges = list(islice(links, _MAX_EDGES))
    columns: dict[int, list[int]] = defaultdict(list)
    for id, layer in _layers(range(len(nodes)), edges).items():
        columns[layer].append(id)
    rows = max(map(len, columns.values()))
    corners = {
        id: (8.0 + layer * _COLUMN, _MARGIN + (row + (rows - len(column)) / 2) * _ROW)
        for layer, column in columns.items()
        for row, id in enumerate(column)
    }
    width = max(columns) * _COLUMN + _BOX_WIDTH + 16
    height = (rows - 1) * _ROW + _BOX_HEIGHT + 2 * _MARGIN
    parts = [
        f'<marker id="{marker}" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" '
        'orient="auto"><path class="head" d="M0 0L8 4L0 8z"/></marker>',
        *(
            f'<path class="edge" marker-end="url(#{marker})" d="{_curve(corners[a], corners[b])}"/>'
            for a, b in edges
        ),
        *(_box(node, corners[at], is_returned=at in returned) for at, node in enumerate(nodes)),
    ]
    is_cut = len(workflow.nodes) > len(nodes) or len(edges) == _MAX_EDGES
    note = f'<p class="quiet">Only part of its {len(workflow.nodes):,} steps is drawn.</p>' if is_cut else ""
    return (
        f'<div class="scroll"><svg class="graph" viewBox="0 0 {width} {height}" role="img" '
        f'aria-label="Graph of {text(workflow.id, 80)}" '
        f'style="max-width:{width}px;min-width:{width * 0.7:.0f}px">'
        f"{''.join(parts)}</svg></div>{note}"
    )


def _layers(ids: Sequence[int], edges: Sequence[tuple[int, int]]) -> dict[int, int]:
    """Each node goes one layer after its last producer. A cycle is entered at its first listed node."""
    producers = {id: {source for source, target in edges if target == id != source} for id in ids}
    layers: dict[int, int] = {}
    while waiting := [id for id in ids if id not in layers]:
        id = next((id for id in waiting if producers[id] <= layers.keys()), waiting[0])
        layers[id] = max((layers[source] + 1 for source in producers[id] if source in layers), default=0)
    return layers


def _curve(source: Point, target: Point) -> str:
    """Neighbours are joined directly. Longer edges arch over the boxes between, and back edges under them."""
    (x1, y1), (x2, y2) = source, target
    if x2 - x1 == _COLUMN:
        x1, y1, y2 = x1 + _BOX_WIDTH, y1 + _BOX_HEIGHT / 2, y2 + _BOX_HEIGHT / 2
        return f"M{x1} {y1}C{x1 + 22} {y1} {x2 - 22} {y2} {x2} {y2}"
    if x2 > x1:
        x1, x2, arch = x1 + _BOX_WIDTH * 0.75, x2 + _BOX_WIDTH * 0.25, min(y1, y2) - 40
        return f"M{x1} {y1}C{x1 + 30} {arch} {x2 - 30} {arch} {x2} {y2}"
    x1, x2, y1, y2 = x1 + _BOX_WIDTH * 0.65, x2 + _BOX_WIDTH * 0.35, y1 + _BOX_HEIGHT, y2 + _BOX_HEIGHT
    return f"M{x1} {y1}C{x1} {max(y1, y2) + 36} {x2} {max(y1, y2) + 36} {x2} {y2}"


def _box(node: Node, corner: Point, *, is_returned: bool) -> str:
    x, y = corner
    prompt = " ".join(node.prompt[:400].split())
    title = text(node.role or node.operator or node.id, 12 if node.line else 17)
    detail = text(prompt or ", ".join(node.fields) or node.model or "", 21)
    hover = text(" | ".join(filter(None, (node.id, node.role, node.model, prompt))), 400)
    line = (
        f'<text x="{x + _BOX_WIDTH - 6}" y="{y + 17}" text-anchor="end">L{node.line}</text>'
        if node.line
        else ""
    )
    return (
        f'<g class="{"returned" if is_returned else "step"}"><title>{hover}</title>'
        f'<rect x="{x}" y="{y}" width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}" rx="6"/>'
        f'<text class="name" x="{x + 8}" y="{y + 17}">{title}</text>{line}'
        f'<text x="{x + 8}" y="{y + 33}">{detail}</text></g>'
    )
