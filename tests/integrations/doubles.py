"""A scorer whose opinions a test dictates, and small workflows to give it."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from flowodds import Workflow, check


def prompted(prompt: str) -> Workflow:
    return Workflow.from_dict({"nodes": [{"id": "solve", "prompt": prompt}]})


def prompt_of(workflow: Workflow) -> str:
    return " ".join(node.prompt for node in workflow.nodes)


class OpinionatedScorer:
    """Workflows whose prompts start with the same word are embedded together."""

    def __init__(self, opinion: Callable[[str], float]) -> None:
        self._opinion = opinion
        self._families: dict[str, int] = {}

    def predict(self, workflows, tasks, model=None):
        prompts = [prompt_of(workflow) for workflow in workflows]
        families = [self._families.setdefault(p.partition(" ")[0], len(self._families)) for p in prompts]
        return SimpleNamespace(
            odds=np.array([[self._opinion(prompt)] * len(tasks) for prompt in prompts]),
            uncertainty=np.full(len(prompts), 0.05),
            embeddings=np.eye(64)[families],
            findings=[tuple(check(workflow)) for workflow in workflows],
        )
