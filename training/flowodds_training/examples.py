"""A dataset as arrays: featurised workflows and tasks, and the labelled pairs among them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from flowodds.checks import find_defects, require_readable
from flowodds.dataset import Dataset, Run
from flowodds.errors import InputError
from flowodds.features import Featurizer, WorkflowFeatures, collate
from flowodds.features.text import Floats
from flowodds.task import Task
from flowodds.workflow import Workflow

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
SPLITS = ("", "train", "val", "test")
_TASKS_PER_BENCHMARK = 32
_ROWS_PER_RUN, _ROWS_PER_SOURCE = 150, 3000
_FEATURISED_AT_ONCE = 2048
_PAIR_FIELDS = ("pair_row", "pair_task", "pair_label", "pair_split")


@dataclass(frozen=True, eq=False)
class Examples:
    """A *row* is one workflow in one run. A *pair* is a row on one task, with its repeats averaged.

    A row with a whole-benchmark score has a pair for each sample task, all carrying that score. Pairs are
    sorted by row. Subsets drop pairs and share everything else.

    A *heat* is the rows of one run that start with the same LLM, so that only the workflows differ.
    """

    featurizer: Featurizer
    workflows: list[Workflow]
    features: list[WorkflowFeatures]
    broken: Mask  # per workflow: `check` finds an error, so the runtime scores it 0
    tasks: list[Task]
    task_features: Floats
    runs: list[Run]
    row_workflow: Indices
    row_run: Indices
    row_heat: Indices
    row_whole: Mask
    pair_row: Indices
    pair_task: Indices
    pair_label: Floats
    pair_split: Indices  # into SPLITS

    def __len__(self) -> int:
        return len(self.pair_row)

    def subset(self, keep: Mask) -> Examples:
        changes: dict[str, Any] = {name: getattr(self, name)[keep] for name in _PAIR_FIELDS}
        return replace(self, **changes)

    @cached_property
    def row_size(self) -> Indices:
        return np.bincount(self.pair_row, minlength=len(self.row_run))

    @cached_property
    def row_start(self) -> Indices:
        return np.cumsum(self.row_size) - self.row_size

    @cached_property
    def rows(self) -> Indices:
        """The rows that have pairs in this subset."""
        return np.flatnonzero(self.row_size)

    @cached_property
    def row_weights(self) -> NDArray[np.float64]:
        """At most 1, and less in large runs and sources, so that none of them speaks for all the data."""
        sizes = np.bincount(self.row_run[self.rows], minlength=len(self.runs))
        sources = np.unique([run.source for run in self.runs], return_inverse=True)[1]
        counted = np.minimum(sizes, _ROWS_PER_RUN)
        by_source = np.minimum(1, _ROWS_PER_SOURCE / np.bincount(sources, counted).clip(1))
        return (counted / sizes.clip(1) * by_source[sources])[self.row_run]

    @property
    def pair_run(self) -> Indices:
        return self.row_run[self.pair_row]

    @property
    def pair_workflow(self) -> Indices:
        return self.row_workflow[self.pair_row]

    @property
    def pair_whole(self) -> Mask:
        return self.row_whole[self.pair_row]

    def row_mean(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Average a value per pair over each row."""
        return np.bincount(self.pair_row, values, len(self.row_run)) / np.maximum(self.row_size, 1)

    def rows_by_run(self) -> Iterator[tuple[int, Indices]]:
        return groups(self.row_run[self.rows], self.rows)

    def rows_by_heat(self) -> Iterator[tuple[int, Indices]]:
        return groups(self.row_heat[self.rows], self.rows)

    def inputs(
        self, workflows: Sequence[int] | Indices, device: torch.device, without: Collection[str] = ()
    ) -> dict[str, torch.Tensor]:
        arrays = collate([self.features[index] for index in workflows], without)
        return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def groups(keys: Indices, values: Indices) -> Iterator[tuple[int, Indices]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(values[order], starts[1:]), strict=False)


def benchmark_of(task: Task) -> str | None:
    return str(task.data["benchmark"]) if isinstance(task.data, dict) and task.data.get("benchmark") else None


def build_examples(dataset: Dataset, featurizer: Featurizer, model: str | None = None) -> Examples:
    """`model` is the executing LLM of workflows that name none. Source that cannot be read is refused."""
    if not dataset.outcomes:
        raise InputError("the data holds no measured outcomes")
    scores: dict[tuple[str | None, str, str | None, bool], dict[str | None, list[float]]] = {}
    splits: dict[tuple[str, str | None], int] = {}
    for outcome in dataset.outcomes:
        whole = outcome.task_id is None
        row = scores.setdefault(
            (outcome.run, outcome.workflow_id, outcome.benchmark if whole else None, whole), {}
        )
        row.setdefault(outcome.task_id, []).append(outcome.score)
        if outcome.extra and outcome.extra.get("split") in SPLITS:
            splits[outcome.workflow_id, outcome.task_id] = SPLITS.index(outcome.extra["split"])

    tasks = list(dataset.tasks.values())
    task_index: dict[str | None, int] = {task.id: index for index, task in enumerate(tasks)}
    samples: dict[str | None, list[int]] = defaultdict(list)
    for index, task in enumerate(tasks):
        samples[benchmark_of(task)].append(index)
    workflow_index = {id: index for index, id in enumerate(dataset.workflows)}
    run_index = {id: index for index, id in enumerate(dict.fromkeys(key[0] for key in scores))}
    pairs = []
    for number, ((_, workflow_id, benchmark, whole), by_task) in enumerate(scores.items()):
        if whole and not samples[benchmark]:
            samples[benchmark].append(len(tasks))
            tasks.append(Task(benchmark or "", data={"benchmark": benchmark}))
        for task_id, values in by_task.items():
            if not whole and task_id not in task_index:
                task_index[task_id] = len(tasks)
                tasks.append(Task("", id=task_id))
            covered = samples[benchmark][:_TASKS_PER_BENCHMARK] if whole else [task_index[task_id]]
            label, split = sum(values) / len(values), splits.get((workflow_id, task_id), 0)
            pairs += [(number, index, label, split) for index in covered]

    workflows = list(dataset.workflows.values())
    traces = [workflow.trace for workflow in workflows]
    findings = [find_defects(trace) for trace in traces]
    require_readable(workflows, findings)
    chunks = [
        slice(start, start + _FEATURISED_AT_ONCE) for start in range(0, len(traces), _FEATURISED_AT_ONCE)
    ]
    features = [one for part in chunks for one in featurizer.workflows(workflows[part], traces[part], model)]
    first_llms = [own.llms[0][0] if own.llms else "" for own in features]
    heats: dict[tuple[str | None, str], int] = {}
    row_heat = [heats.setdefault((key[0], first_llms[workflow_index[key[1]]]), len(heats)) for key in scores]
    table = np.array(pairs)
    return Examples(
        featurizer=featurizer,
        workflows=workflows,
        features=features,
        broken=np.array([any(f.severity == "error" for f in found) for found in findings]),
        tasks=tasks,
        task_features=featurizer.tasks([task.text for task in tasks]),
        runs=[dataset.runs.get(id or "") or Run(id or "", id or "") for id in run_index],
        row_workflow=np.array([workflow_index[key[1]] for key in scores]),
        row_run=np.array([run_index[key[0]] for key in scores]),
        row_heat=np.array(row_heat),
        row_whole=np.array([key[3] for key in scores]),
        pair_row=table[:, 0].astype(np.int64),
        pair_task=table[:, 1].astype(np.int64),
        pair_label=table[:, 2].astype(np.float32),
        pair_split=table[:, 3].astype(np.int64),
    )
