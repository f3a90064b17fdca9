"""Export a network's three graphs, and refuse unless they agree with torch."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from flowodds.errors import ModelError
from flowodds.features import Featurizer
from flowodds.features.arrays import PADDED
from flowodds.inference.device import Device
from flowodds.inference.folder import GRAPHS
from flowodds_training.network import Ensemble
from flowodds_training.onnx_graphs import TOLERANCE, write_graph
from flowodds_training.samples import chain, task_inputs, tensors, unseen_cases, workflow_inputs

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
    inputs = tensors(workflow_inputs(featurizer, [chain(5), chain(2), chain(3)]))
    axes = {
        name: ("batch", "nodes", "nodes") if name == "adjacency" else ("batch", "items")[: 1 + padded]
        for name in inputs
        for padded in [name.startswith(PADDED)]
    }
    write_graph(_Part(network, _workflow_part), inputs, axes, ["workflow_states"], folder / GRAPHS[0])
    tasks = tensors(task_inputs(featurizer, 4))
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
    for number, (case, workflows) in enumerate(unseen_cases()):
        inputs, tasks = workflow_inputs(featurizer, workflows), task_inputs(featurizer, 1 + number % 3 * 2)
        states = network.encode_workflows(tensors(inputs)), network.encode_tasks(**tensors(tasks))
        exported = encode_workflows.run(inputs) + encode_tasks.run(tasks)
        exported += head.run({"workflows": exported[0], "tasks": exported[1]})
        for expected, actual in zip([*states, *_head_part(network, *states)], exported, strict=True):
            gap = float(np.abs(expected.numpy() - actual.numpy()).max())
            if not gap <= TOLERANCE:
                raise ModelError(f"export failed: on {case}, ONNX differs from torch by {gap:.2g}")
            worst = max(worst, gap)
    return worst
