"""The unit of work that every engine scores."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from flowodds.checks import UnreadableError
from flowodds.errors import InputError
from flowodds.escaping import json_line
from flowodds.findings import Finding
from flowodds.inference.engine import Prepared
from flowodds.scorer import Scorer
from flowodds.workflow import Workflow

Batch = list[Workflow]

_CHARACTERS_PER_WORKFLOW = 8000


class Scored(NamedTuple):
    """A candidate's result. `details` is the JSON of its id, source, flags and findings."""

    score: float
    uncertainty: float
    llm_calls: tuple[int, int]
    details: bytes


class BatchResult(NamedTuple):
    """`refused` says, by place in the batch, why a workflow has no row."""

    rows: list[Scored]
    unfamiliar_tasks: int
    refused: Mapping[int, str] = {}


@dataclass(frozen=True)
class Job:
    """What scores any batch."""

    scorer: Scorer
    tasks: list[str]
    model: str | None = None

    def pickled(self, device: str) -> bytes:
        """For `unpickled`, which loads the scorer, with all that it has learned, on `device`."""
        kind, (folder, _, *others), learned = self.scorer.__reduce__()
        return pickle.dumps((kind, (folder, device, *others), learned, self.tasks, self.model))

    @classmethod
    def unpickled(cls, job: bytes) -> Job:
        kind, arguments, learned, tasks, model = pickle.loads(job)
        scorer = kind(*arguments)
        vars(scorer).update(learned)
        return cls(scorer, tasks, model)

    def score(self, batch: Batch, prepared: Prepared | None = None) -> BatchResult:
        try:
            prediction = self.scorer.predict(batch, self.tasks, model=self.model, prepared=prepared)
        except UnreadableError as error:
            # The scorer has cached the others, so they cost little the second time.
            readable = [workflow for at, workflow in enumerate(batch) if at not in error.reasons]
            return self.score(readable)._replace(refused=error.reasons)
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


def in_batches(workflows: Iterable[Workflow], size: int) -> Iterator[Batch]:
    """Batches of `size`, or fewer where the workflows are long."""
    batch: Batch = []
    characters = 0
    for index, workflow in enumerate(workflows):
        if not isinstance(workflow, Workflow):
            raise InputError(f"workflows[{index}] is a {type(workflow).__name__}, not a Workflow")
        batch.append(workflow)
        if workflow.code is None:
            characters += sum(len(node.prompt) + 100 for node in workflow.nodes)
        else:
            characters += len(workflow.code) + len(workflow.prompts) + len(workflow.operators)
        if len(batch) == size or characters >= size * _CHARACTERS_PER_WORKFLOW:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
