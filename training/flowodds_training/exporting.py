"""Export a network's three graphs, and refuse unless they agree with torch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from flowodds.errors import ModelError
from flowodds.features import Featurizer, collate
from flowodds.features.arrays import PADDED
from flowodds.inference.device import Device
from flowodds.inference.folder import GRAPHS
from flowodds.workflow import Workflow
from flowodds_training.network import Ensemble
from flowodds_training.onnx_graphs import TOLERANCE, write_graph

# Each has a kernel in onnxruntime's CUDA provider, so no part of a graph falls back to the host.
CUDA_OPERATORS = frozenset(
    {
        "Add",
        "Cast",
        "Clip",
        "Concat",
        "ConstantOfShape",
        "Div",
        "Equal",
        "Expand",
        "Gather",
        "Gemm",
        "Greater",
    }
    | {
        "Identity",
        "LayerNormalization",
        "LeakyRelu",
        "MatMul",
        "Max",
        "Mul",
        "Pow",
        "Range",
        "Reciprocal",
        "ReduceMean",
    }
    | {
        "ReduceSum",
        "Relu",
        "Reshape",
        "Shape",
        "Sigmoid",
        "Slice",
        "Softmax",
        "Split",
        "Sqrt",
        "Squeeze",
        "Sub",
    }
    | {"Tanh", "Transpose", "Unsqueeze", "Where"}
)
_SAMPLE_TASKS = ("What is 17 times 3?", "", "Name the capital of Peru.", "def add(a, b):", "Wie spät ist es?")
_SAMPLE_AFLOW = """class Workflow:
    async def __call__(self, problem):
        solve, vote = operator.Custom(None), operator.ScEnsemble(None)
        drafts = [(await solve(input=problem, instruction=""))["response"] for _ in range(3)]
        return (await vote(solutions=drafts, problem=problem))["response"], 0
"""


class _Part(torch.nn.Module):
    def __init__(self, network: Ensemble, compute: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.compute = network, compute

    def forward(self, **inputs: Tensor) -> Any:
        return self.compute(self.network, **inputs)


def _workflow_part(network: Ensemble, **inputs: Tensor) -> Tensor:
    return network.encode_workflows(inputs)


def _head_part(network: Ensemble, workflows: Tensor, tasks: Tensor) -> tuple[Tensor, Tensor]:
    logits, members = network.logits(workflows[:, None], tasks[None])
    return logits.sigmoid(), members.sum(1)


def export_graphs(network: Ensemble, featurizer: Featurizer, folder: Path) -> float:
    """Write the graphs into `folder`. Returns their largest difference from torch."""
    network = network.cpu().eval()
    inputs = _tensors(_workflow_inputs(featurizer, [_chain(5), _chain(2), _chain(3)]))
    axes = {
        name: ("batch", "nodes", "nodes") if name == "adjacency" else ("batch", "items")[: 1 + padded]
        for name in inputs
        for padded in [name.startswith(PADDED)]
    }
    write_graph(_Part(network, _workflow_part), inputs, axes, ["workflow_states"], folder / GRAPHS[0])
    tasks = _tensors(_task_inputs(featurizer, 4))
    axes = dict.fromkeys(tasks, ("tasks",))
    write_graph(_Part(network, Ensemble.encode_tasks), tasks, axes, ["task_states"], folder / GRAPHS[1])
    with torch.no_grad():
        states = {"workflows": network.encode_workflows(inputs), "tasks": network.encode_tasks(**tasks)}
    axes = {name: (name,) for name in states}
    write_graph(_Part(network, _head_part), states, axes, ["odds", "member_totals"], folder / GRAPHS[2])
    for name in GRAPHS:
        if foreign := {node.op_type for node in onnx.load(folder / name).graph.node} - CUDA_OPERATORS:
            raise ModelError(
                f"export failed: {name} uses {', '.join(sorted(foreign))}, with no known CUDA kernel"
            )
    return check_parity(network, featurizer, folder)


@torch.no_grad()
def check_parity(network: Ensemble, featurizer: Featurizer, folder: Path) -> float:
    encode_workflows, encode_tasks, head = (Device("cpu", 1).load(folder / name) for name in GRAPHS)
    worst = 0.0
    for number, (case, workflows) in enumerate(_unseen_cases()):
        inputs, tasks = _workflow_inputs(featurizer, workflows), _task_inputs(featurizer, 1 + number % 3 * 2)
        states = network.encode_workflows(_tensors(inputs)), network.encode_tasks(**_tensors(tasks))
        exported = encode_workflows.run(inputs) + encode_tasks.run(tasks)
        exported += head.run({"workflows": exported[0], "tasks": exported[1]})
        for expected, actual in zip([*states, *_head_part(network, *states)], exported, strict=True):
            gap = float(np.abs(expected.numpy() - actual.numpy()).max())
            if not gap <= TOLERANCE:
                raise ModelError(f"export failed: on {case}, ONNX differs from torch by {gap:.2g}")
            worst = max(worst, gap)
    return worst


def _unseen_cases() -> Iterator[tuple[str, list[Workflow]]]:
    cycle = _graph(4, [(0, 1), (1, 2), (2, 0), (2, 2), (2, 3)])
    yield "one node", [_chain(1)]
    yield "no edges", [_graph(6, []), _graph(2, [])]
    yield "cycles", [cycle]
    yield "shared destinations", [_graph(9, [(source, 8) for source in (0, 0, 1, 2, 3, 4, 5)])]
    yield "source without calls", [Workflow.from_code("def forward(self, taskInfo):\n    return 1")]
    yield "AFlow source, which has weights of its own", [Workflow.from_code(_SAMPLE_AFLOW)]
    yield "mixed sizes", [_chain(1), cycle, _chain(70), _chain(7), _graph(3, []), _chain(12), _chain(2)]


def _graph(size: int, edges: list[tuple[int, int]]) -> Workflow:
    prompts = (
        "Solve the problem.",
        "Review the draft and list its faults.",
        "",
        "Give the final number only.",
    )
    nodes = [{"id": index, "prompt": prompts[index % 4], "role": f"agent {index}"} for index in range(size)]
    return Workflow.from_dict({"nodes": nodes, "edges": edges, "model": "gpt-4o-mini"})


def _chain(size: int) -> Workflow:
    return _graph(size, [(index, index + 1) for index in range(size - 1)])


def _workflow_inputs(featurizer: Featurizer, workflows: list[Workflow]) -> dict[str, np.ndarray]:
    arrays = collate(featurizer.workflows(workflows, [workflow.trace for workflow in workflows]))
    arrays["ability"] = np.linspace(-1, 1, len(workflows), dtype="f4")
    newer = ("style", "node_intents", "node_shares") if featurizer.version == 1 else ()
    return {name: array for name, array in arrays.items() if name not in newer}


def _task_inputs(featurizer: Featurizer, count: int) -> dict[str, np.ndarray]:
    return {
        "features": featurizer.tasks(_SAMPLE_TASKS[:count]),
        "offsets": np.linspace(-1, 1, count, dtype="f4"),
    }


def _tensors(arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
