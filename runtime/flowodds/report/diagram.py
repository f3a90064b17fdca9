"""A workflow's graph laid out in layers from left to right."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from flowodds.graph import Node
from flowodds.workflow import Workflow

_MAX_NODES = 60
_MAX_EDGES = 400
_BOX_WIDTH, _BOX_HEIGHT = 150, 42
_COLUMN, _ROW, _MARGIN = 194, 56, 34

Point = tuple[float, float]


class Box(NamedTuple):
    node: Node
    x: float
    y: float
    is_returned: bool


class Diagram(NamedTuple):
    """`edges` are SVG paths. `is_cut` says that the workflow has more steps or edges than are drawn."""

    workflow: Workflow
    width: int
    height: int
    boxes: list[Box]
    edges: list[str]
    is_cut: bool
    box_size: tuple[int, int] = (_BOX_WIDTH, _BOX_HEIGHT)


def lay_out(workflow: Workflow) -> Diagram | None:
    """None if it has no steps."""
    nodes = workflow.nodes[:_MAX_NODES]
    if not nodes:
        return None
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
    return Diagram(
        workflow,
        width,
        height,
        [Box(node, *corners[at], at in returned) for at, node in enumerate(nodes)],
        [_curve(corners[source], corners[target]) for source, target in edges],
        is_cut=len(workflow.nodes) > len(nodes) or len(edges) == _MAX_EDGES,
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
