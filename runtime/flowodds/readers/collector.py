"""Gathers several runs into one dataset, and keeps account of what was left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from flowodds.dataset import Dataset, Outcome, Run
from flowodds.errors import InputError
from flowodds.readers.benchmarks import BENCHMARK_DESCRIPTIONS, UNKNOWN_BENCHMARK_DESCRIPTION
from flowodds.readers.prompting import plain_spelling
from flowodds.task import Task
from flowodds.workflow import Workflow


@dataclass
class Dropped:
    """Counts by (unit, reason), the first place of each, and the errors of whatever was unreadable."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    first_places: dict[tuple[str, str], str] = field(default_factory=dict)
    errors: list[InputError] = field(default_factory=list)

    def add(self, unit: str, reason: str, place: object, count: int = 1) -> None:
        self.counts[unit, reason] += count
        self.first_places.setdefault((unit, reason), str(place))


class Collector:
    """Gives workflows and tasks their ids in the dataset.

    Args:
        qualify: whether ids start with their run's, as they must when there are several runs.
        benchmark_tasks: the tasks behind scores that cover a whole benchmark, if the caller has them.
    """

    def __init__(self, *, qualify: bool, benchmark_tasks: Sequence[Task] = ()) -> None:
        self.dataset = Dataset()
        self.dropped = Dropped()
        self.evaluations: dict[tuple[str, ...], str] = {}
        # What evaluation logs have added: workflows' ids, each run's samples and each family's tasks.
        self.candidates: dict[str, str] = {}
        self.samples: dict[str, set[Hashable]] = {}
        self.family_tasks: dict[str, set[str]] = {}
        self._qualify = qualify
        self._benchmark_tasks = benchmark_tasks
        self._described: set[str] = set()
        self._workflow_ids: dict[tuple[str, str, str], str] = {}
        self._task_ids: dict[str, str] = {}

    def qualified(self, run: Run, id: str) -> str:
        return f"{run.id}/{id}" if self._qualify else id

    def add_workflow(self, run: Run, workflow: Workflow) -> str:
        """Return its id in the dataset. A family's copies of a workflow share the original's id."""
        if run.model and not workflow.model:
            origin = workflow.origin
            workflow = Workflow.from_dict({**workflow.to_dict(), "model": run.model})
            workflow.origin = origin
        identity = (run.family, workflow.id, workflow.key)
        if identity not in self._workflow_ids:
            id = self.qualified(run, workflow.id)
            if id in self.dataset.workflows:
                raise InputError(f"{workflow.origin or run.id}: another workflow already has the id {id!r}")
            workflow.id = self._workflow_ids[identity] = id
            self.dataset.workflows[id] = workflow
        return self._workflow_ids[identity]

    def add_task_text(self, run: Run, text: str) -> str:
        """Return the id of a task that is known by its text alone."""
        if text not in self._task_ids:
            self._task_ids[text] = id = Task(plain_spelling(text)).id
            data = {"benchmark": run.benchmark} if run.benchmark else {}
            self.dataset.tasks.setdefault(id, Task(text, id=id, data=data))
        return self._task_ids[text]

    def add_benchmark_score(self, run: Run, workflow_id: str, score: float) -> None:
        benchmark = run.benchmark or run.family
        self.dataset.outcomes.append(Outcome(workflow_id, None, score, run=run.id, benchmark=benchmark))
        if benchmark not in self._described:
            self._described.add(benchmark)
            self.dataset.tasks.update({task.id: task for task in self._tasks_for(benchmark)})

    def _tasks_for(self, benchmark: str) -> list[Task]:
        if not self._benchmark_tasks:
            text = BENCHMARK_DESCRIPTIONS.get(benchmark.lower(), UNKNOWN_BENCHMARK_DESCRIPTION)
            return [Task(text, id=f"{benchmark}/description", data={"benchmark": benchmark})]
        return [
            Task(task.text, id=f"{benchmark}/{task.id}", data={**(task.data or {}), "benchmark": benchmark})
            for task in self._benchmark_tasks
        ]
