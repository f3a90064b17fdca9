"""The unit of work that every engine scores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from flowodds.errors import InputError
from flowodds.escaping import json_line
from flowodds.findings import Finding
from flowodds.scorer import Scorer
from flowodds.workflow import Workflow

Batch = list[Workflow]

_MAX_WORKFLOWS = 256
_MAX_CHARACTERS = 2_000_000


class Scored(NamedTuple):
    """A candidate's result. `details` is the JSON of its id, source, flags and findings."""

    score: float
    uncertainty: float
    llm_calls: tuple[int, int]
    details: bytes


class BatchResult(NamedTuple):
    rows: list[Scored]
    unfamiliar_tasks: int


@dataclass(frozen=True)
class Job:
    """What scores any batch. Unpickled in a worker, it loads its scorer there."""

    scorer: Scorer
    tasks: list[str]
    model: str | None = None

    def to(self, device: str) -> Job:
        kind, (folder, _, *others), state = self.scorer.__reduce__()
        scorer = kind(folder, device, *others)
        vars(scorer).update(state)
        return replace(self, scorer=scorer)

    def score(self, batch: Batch) -> BatchResult:
        prediction = self.scorer.predict(batch, self.tasks, model=self.model)
        means = prediction.odds.mean(axis=1).tolist()
        rows = []
        for at, workflow in enumerate(batch):
            details = {
                "id": workflow.id,
                "unfamiliar": bool(prediction.unfamiliar_workflows[at]),
                "findings": [finding_record(finding) for finding in prediction.findings[at]],
                "source": workflow.origin,
            }
            uncertainty = float(prediction.uncertainty[at])
            rows.append(Scored(means[at], uncertainty, prediction.llm_calls[at], json_line(details).encode()))
        return BatchResult(rows, int(prediction.unfamiliar_tasks.sum()))


def finding_record(finding: Finding) -> dict[str, Any]:
    return {name: getattr(finding, name) for name in ("severity", "code", "message", "line", "part")}


def in_batches(workflows: Iterable[Workflow]) -> Iterator[Batch]:
    batch: Batch = []
    characters = 0
    for index, workflow in enumerate(workflows):
        if not isinstance(workflow, Workflow):
            raise InputError(f"workflows[{index}] is a {type(workflow).__name__}, not a Workflow")
        batch.append(workflow)
        if workflow.code is None:
            characters += sum(len(node.prompt) + 100 for node in workflow.nodes)
        else:
            characters += len(workflow.code) + len(workflow.prompts)
        if len(batch) == _MAX_WORKFLOWS or characters >= _MAX_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
