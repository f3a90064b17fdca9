"""FLORA-Bench rows, with the fields that Agentic Predictor adds."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flowodds.dataset import Outcome, Run
from flowodds.errors import InputError
from flowodds.readers.collector import Collector
from flowodds.readers.files.fields import parse_score
from flowodds.readers.files.paths import file_stem
from flowodds.task import Task
from flowodds.workflow import Workflow

SPLITS = ("train", "val", "test")
_SPLIT_EXTRAS = {split: {"split": split} for split in SPLITS}

_NODE_FIELDS = {"operator_nodes": "operator_code", "code_nodes": "call_code"}
_WORKFLOW_FIELDS = ("workflow_code", "full_prompts", "source", "model")
_GRAPH_FIELDS = ("nodes", "edge_index", "edges", "model")
FIELDS = ("edge_index", "workflow_id", "task_id", "task", "label", *_NODE_FIELDS, *_WORKFLOW_FIELDS)


def is_row(record: Mapping[str, Any]) -> bool:
    return "nodes" in record and (
        "edge_index" in record or ("task" in record and "label" in record and "id" not in record)
    )


class RowReader:
    """Every row repeats its graph. This builds each workflow once."""

    def __init__(self) -> None:
        self._seen: dict[str, list[tuple[list[Any], Workflow]]] = {}

    def read(self, row: Mapping[str, Any]) -> tuple[Workflow, bool]:
        """The row's workflow, and whether this is its first row."""
        graph = [row.get(name) for name in _GRAPH_FIELDS]
        id = row.get("workflow_id")
        variants = self._seen.setdefault(repr(graph) if id is None else str(id), [])
        for known, workflow in variants:
            if known == graph:
                return workflow, False
        record = _graph_by_position(row) if "edge_index" in row else _graph_by_name(row)
        record.update({name: row[name] for name in _WORKFLOW_FIELDS if name in row})
        record["id"] = f"{id}-{len(variants) + 1}" if variants else id
        workflow = Workflow.from_dict(record)
        variants.append((graph, workflow))
        return workflow, True


def _graph_by_position(row: Mapping[str, Any]) -> dict[str, Any]:
    prompts, pairs = row["nodes"], row["edge_index"]
    if not isinstance(prompts, Mapping):
        raise InputError(f'"nodes" must map node ids to prompts, not be a {type(prompts).__name__}')
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise InputError('"edge_index" must be a list of [source, target] pairs')
    # Parquet gives every row the keys of the largest graph.
    nodes = [{"id": id, "prompt": prompt} for id, prompt in prompts.items() if prompt is not None]
    for field, name in _NODE_FIELDS.items():
        if isinstance(row.get(field), Mapping):
            for node in nodes:
                node[name] = row[field].get(node["id"]) or ""
    for end in (end for pair in pairs for end in pair):
        if type(end) is not int or not 0 <= end < len(nodes):
            raise InputError(f'"edge_index" names position {end!r}, but there are {len(nodes)} nodes')
    # Endpoints are positions in the order listed, which need not be the keys.
    return {"nodes": nodes, "edges": [[nodes[source]["id"], nodes[target]["id"]] for source, target in pairs]}


def _graph_by_name(row: Mapping[str, Any]) -> dict[str, Any]:
    """The intermediate labels.jsonl."""
    try:
        return {
            "nodes": [{"id": node["name"], "prompt": node.get("prompt")} for node in row["nodes"]],
            "edges": [[edge["input"], edge["output"]] for edge in row.get("edges") or ()],
        }
    except (KeyError, TypeError, AttributeError):
        raise InputError('each node needs a "name", and each edge an "input" and an "output"') from None


def collect_row(
    row: Mapping[str, Any], file: Path, place: str, workflow_id: str, run: Run, collector: Collector
) -> None:
    text, score = row.get("task"), parse_score(row.get("label"))
    if not isinstance(text, str) or score is None:
        collector.dropped.add("row", "no task text or no score", place)
        return
    task_id = collector.qualified(run, str(row["task_id"])) if "task_id" in row else None
    if task_id is not None and task_id not in collector.dataset.tasks:
        collector.dataset.tasks[task_id] = Task(text, id=task_id, data={"benchmark": run.benchmark or run.id})
    if task_id is None or collector.dataset.tasks[task_id].text != text:
        task_id = collector.add_task_text(run, text)
    extra = _SPLIT_EXTRAS.get(file_stem(file).lower())
    collector.dataset.outcomes.append(Outcome(workflow_id, task_id, score, run=run.id, extra=extra))
