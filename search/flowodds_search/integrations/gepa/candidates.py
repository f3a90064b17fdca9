"""GEPA's candidates and examples, as workflows and tasks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flowodds import Task, Workflow
from flowodds.errors import InputError

Candidate = dict[str, str]
Feedback = Mapping[str, Sequence[Mapping[str, Any]]]
Draft = Callable[[Candidate, Feedback, list[str]], Candidate]
Event = Mapping[str, Any]

_TEXT_FIELDS = ("input", "question", "problem", "text", "prompt")


def chain_of(candidate: Candidate) -> Workflow:
    """Read each component as the prompt of one LLM call, which feeds the next."""
    nodes = [{"id": name, "role": name, "prompt": text} for name, text in candidate.items()]
    return Workflow.from_dict({"nodes": nodes, "edges": list(itertools.pairwise(candidate))})


def text_of(example: Any) -> Task | str:
    if isinstance(example, Task | str):
        return example
    for name in _TEXT_FIELDS:
        text = example.get(name) if isinstance(example, Mapping) else getattr(example, name, None)
        if isinstance(text, str):
            return text
    raise InputError(f"an example has none of the fields {', '.join(_TEXT_FIELDS)}; pass task_text=")


def require_range(score_range: tuple[float, float]) -> tuple[float, float]:
    if not score_range[0] < score_range[1]:
        raise InputError(f"score_range must be (worst, best), not {score_range!r}")
    return score_range
