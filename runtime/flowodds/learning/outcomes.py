"""Check the outcomes that a user gives, and predict the same pairs."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Protocol

import numpy as np

from flowodds.dataset import Dataset
from flowodds.errors import InputError
from flowodds.escaping import counted
from flowodds.findings import UNREADABLE, Finding
from flowodds.learning.arrays import Array
from flowodds.task import Task
from flowodds.workflow import Workflow

Outcomes = Dataset | Iterable[tuple[Workflow, Task | str, float]]
# A whole benchmark's score is compared with the prediction on this many of its tasks.
_SAMPLE_TASKS = 8
_ROUNDING = 1e-6
# The plain types come first, since asking Real is slow.
_NUMBERS: tuple[type, ...] = (float, int, np.bool_, Real)
# Scattered pairs are predicted in blocks. A block may be this large, or else a quarter full.
_FREE_CELLS = 2048


class Predicted(Protocol):
    @property
    def odds(self) -> Array: ...

    @property
    def uncertainty(self) -> Array: ...

    @property
    def findings(self) -> Sequence[Sequence[Finding]]: ...


class Predict(Protocol):
    def __call__(
        self, workflows: Sequence[Workflow], tasks: Sequence[str], *, model: str | None = None
    ) -> Predicted: ...


@dataclass
class Table:
    """Outcomes as columns of indexes into distinct workflows, tasks and runs.

    A task is known by its text, or by its id if it has no text. `whole` marks a whole benchmark's score.
    """

    workflows: list[Workflow] = field(default_factory=list)
    models: list[str | None] = field(default_factory=list)
    tasks: dict[tuple[str, str], int] = field(default_factory=dict)
    runs: dict[tuple[str, str], int] = field(default_factory=dict)
    workflow: list[int] = field(default_factory=list)
    task: list[int] = field(default_factory=list)
    run: list[int] = field(default_factory=list)
    score: list[float] = field(default_factory=list)
    whole: list[bool] = field(default_factory=list)
    _places: dict[tuple[str, str | None], int] = field(default_factory=dict)

    def add(
        self, workflow: Workflow, model: str | None, task: Task | str, score: float, run: tuple[str, str]
    ) -> None:
        """`run` is a run's id, and the benchmark's name if the score is a whole benchmark's."""
        model = workflow.model or model
        place = self._places.setdefault((workflow.key, model), len(self.workflows))
        if place == len(self.workflows):
            self.workflows.append(workflow)
            self.models.append(model)
        self.workflow.append(place)
        self.task.append(self.tasks.setdefault(task_name(task), len(self.tasks)))
        self.run.append(self.runs.setdefault(run, len(self.runs)))
        self.score.append(score)
        self.whole.append(bool(run[1]))


def task_name(task: Task | str) -> tuple[str, str]:
    if isinstance(task, str):
        return task, "" if task else Task("").id
    return task.text, "" if task.text else task.id


def tabulate(outcomes: Outcomes, model: str | None) -> Table:
    if not isinstance(model, str | None):
        raise InputError(f"model must be the name of an LLM, not {type(model).__name__}")
    if isinstance(outcomes, Dataset):
        return _from_dataset(outcomes, model)
    if isinstance(outcomes, str | bytes | Mapping) or not isinstance(outcomes, Iterable):
        raise InputError(
            f"outcomes must be (workflow, task, score) triples or a Dataset, not a {type(outcomes).__name__}"
        )
    table = Table()
    for index, outcome in enumerate(outcomes):
        try:
            workflow, task, score = outcome
        except (TypeError, ValueError):
            raise InputError(f"outcomes[{index}] is not a (workflow, task, score) triple") from None
        if not isinstance(workflow, Workflow):
            raise InputError(
                f"outcomes[{index}] starts with a {type(workflow).__name__}: "
                "make it a Workflow with Workflow.from_code, Workflow.from_dict or load"
            )
        if not isinstance(task, (Task, str)):
            raise InputError(f"outcomes[{index}]: the task must be a Task or text, not {type(task).__name__}")
        table.add(workflow, model, task, _checked(score, index), ("", ""))
    return table


def _from_dataset(dataset: Dataset, model: str | None) -> Table:
    samples: dict[object, list[Task]] = defaultdict(list)
    for task in dataset.tasks.values():
        if isinstance(task.data, Mapping) and isinstance(name := task.data.get("benchmark"), str):
            samples[name].append(task)
    table = Table()
    for index, outcome in enumerate(dataset.outcomes):
        if (workflow := dataset.workflows.get(outcome.workflow_id)) is None:
            raise InputError(f"outcomes[{index}]: the dataset has no workflow {outcome.workflow_id!r}")
        run = dataset.runs.get(outcome.run or "")
        if outcome.task_id is None:
            benchmark = outcome.benchmark or (run and run.benchmark) or "unnamed"
            known = samples.get(benchmark) or [Task("", id=benchmark)]
            tasks = known[:: -(-len(known) // _SAMPLE_TASKS)]
        elif outcome.task_id in dataset.tasks:
            benchmark, tasks = "", [dataset.tasks[outcome.task_id]]
        else:
            raise InputError(f"outcomes[{index}]: the dataset has no task {outcome.task_id!r}")
        score = _checked(outcome.score, index)
        for task in tasks:
            table.add(workflow, (run and run.model) or model, task, score, (outcome.run or "", benchmark))
    return table


def _checked(score: Any, index: int) -> float:
    if not issubclass(type(score), _NUMBERS):
        raise InputError(
            f"outcomes[{index}]: the score must be a number, not {type(score).__name__}; leave outages out"
        )
    if 0 <= score <= 1:
        return float(score)
    if not -_ROUNDING <= score <= 1 + _ROUNDING:
        raise InputError(f"outcomes[{index}]: the score must be from 0 to 1, not {score}")
    return float(score > 0.5)


def predict_pairs(predict: Predict, table: Table) -> tuple[Array, Array]:
    """Each outcome's predicted odds, and each workflow's uncertainty in logits.

    Source that cannot be read has no prediction to correct. It gets odds of 0, from which nothing is learned.
    """
    workflow, task = np.array(table.workflow), np.array(table.task)
    texts = [text for text, _ in table.tasks]
    rows_of = np.split(np.argsort(workflow, kind="stable"), np.cumsum(np.bincount(workflow))[:-1])
    odds, doubt = np.zeros(len(workflow)), np.zeros(len(rows_of))
    unknown: list[int] = []
    for block in _blocks(table.models, [set(task[rows].tolist()) for rows in rows_of]):
        rows = np.concatenate([rows_of[index] for index in block])
        columns, column = np.unique(task[rows], return_inverse=True)
        predicted = predict(
            [table.workflows[index] for index in block],
            [texts[index] for index in columns],
            model=table.models[block[0]],
        )
        place = np.repeat(np.arange(len(block)), [len(rows_of[index]) for index in block])
        odds[rows], doubt[block] = predicted.odds[place, column], logit_doubt(predicted)
        found = zip(block, predicted.findings, strict=True)
        unknown += [index for index, findings in found if any(one.code == UNREADABLE for one in findings)]
    if unknown:
        odds[left_out := np.isin(workflow, unknown)] = 0
        warnings.warn(
            f"left out {counted(len(unknown), 'workflow')} whose source cannot be read, with "
            f"{counted(int(left_out.sum()), 'outcome')} (first: {table.workflows[min(unknown)].label})",
            stacklevel=4,
        )
    return odds, doubt


def logit_doubt(predicted: Predicted) -> Array:
    return predicted.uncertainty / np.maximum((predicted.odds * (1 - predicted.odds)).mean(axis=1), 1e-6)


def _blocks(models: list[str | None], tasks: list[set[int]]) -> Iterator[list[int]]:
    """Workflows to predict together, so that the work follows the pairs and not workflows times tasks."""
    block: list[int] = []
    union: set[int] = set()
    pairs = 0
    for index in sorted(range(len(tasks)), key=lambda index: (models[index] or "", min(tasks[index]))):
        cells = (len(block) + 1) * (len(union) + len(tasks[index] - union))
        too_sparse = cells > max(_FREE_CELLS, 4 * (pairs + len(tasks[index])))
        if block and (too_sparse or models[index] != models[block[0]]):
            yield block
            block, union, pairs = [], set(), 0
        block.append(index)
        union |= tasks[index]
        pairs += len(tasks[index])
    yield block
