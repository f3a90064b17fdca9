"""Workflows and tasks on which a network is checked before it is exported."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from flowodds.features import Featurizer, collate
from flowodds.workflow import Workflow

_SAMPLE_TASKS = ("What is 17 times 3?", "", "Name the capital of Peru.", "def add(a, b):", "Wie spät ist es?")
_SAMPLE_AFLOW = """class Workflow:
    async def __call__(self, problem):
        solve, vote = operator.Custom(None), operator.ScEnsemble(None)
        drafts = [(await solve(input=problem, instruction=""))["response"] for _ in range(3)]
        return (await vote(solutions=drafts, problem=problem))["response"], 0
"""


def unseen_cases() -> Iterator[tuple[str, list[Workflow]]]:
    cycle = _graph(4, [(0, 1), (1, 2), (2, 0), (2, 2), (2, 3)])
    yield "one node", [chain(1)]
    yield "no edges", [_graph(6, []), _graph(2, [])]
    yield "cycles", [cycle]
    yield "shared destinations", [_graph(9, [(source, 8) for source in (0, 0, 1, 2, 3, 4, 5)])]
    yield "source without calls", [Workflow.from_code("def forward(self, taskInfo):\n    return 1")]
    yield "AFlow source, which has weights of its own", [Workflow.from_code(_SAMPLE_AFLOW)]
    yield "mixed sizes", [chain(1), cycle, chain(70), chain(7), _graph(3, []), chain(12), chain(2)]


def _graph(size: int, edges: list[tuple[int, int]]) -> Workflow:
    prompts = (
        "Solve the problem.",
        "Review the draft and list its faults.",
        "",
        "Give the final number only.",
    )
    nodes = [{"id": index, "prompt": prompts[index % 4], "role": f"agent {index}"} for index in range(size)]
    return Workflow.from_dict({"nodes": nodes, "edges": edges, "model": "gpt-4o-mini"})


def chain(size: int) -> Workflow:
    return _graph(size, [(index, index + 1) for index in range(size - 1)])


def workflow_inputs(featurizer: Featurizer, workflows: list[Workflow]) -> dict[str, np.ndarray]:
    arrays = collate(featurizer.workflows(workflows, [workflow.trace for workflow in workflows]))
    arrays["ability"] = np.linspace(-1, 1, len(workflows), dtype="f4")
    newer = ("style", "node_intents", "node_shares") if featurizer.version == 1 else ()
    return {name: array for name, array in arrays.items() if name not in newer}


def task_inputs(featurizer: Featurizer, count: int) -> dict[str, np.ndarray]:
    return {
        "features": featurizer.tasks(_SAMPLE_TASKS[:count]),
        "offsets": np.linspace(-1, 1, count, dtype="f4"),
    }


def tensors(arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
