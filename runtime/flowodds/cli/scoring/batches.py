"""The unit of work that every engine scores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from flowodds.escaping import json_line
from flowodds.findings import Finding
from flowodds.inference.llms.overrides import Overrides
from flowodds.task import Task
from flowodds.workflow import Workflow

if TYPE_CHECKING:
    from flowodds.scorer import Scorer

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
    """What a worker needs in order to score any batch."""

    tasks: list[Task]
    model: str | None = None
    scorer_path: str | None = None
    device: str = "auto"
    llms: Overrides | None = None

    def load_scorer(self) -> Scorer:
        from flowodds.scorer import Scorer

        return Scorer.load(self.scorer_path, device=self.device, threads=1, llms=self.llms)

    def score(self, scorer: Scorer, batch: Batch) -> BatchResult:
        prediction = scorer.predict(batch, self.tasks, model=self.model)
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
    for workflow in workflows:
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
