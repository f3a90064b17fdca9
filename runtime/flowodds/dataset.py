"""Workflows, tasks and the outcomes measured for them, in memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flowodds.task import Task
from flowodds.workflow import Workflow


class Outcome(NamedTuple):
    """One measured score in [0, 1]. Repeats of a pair are separate outcomes.

    A score for a whole benchmark has no `task_id`; it covers the tasks whose data names that `benchmark`.
    """

    workflow_id: str
    task_id: str | None
    score: float
    cost: float | None = None
    run: str | None = None
    benchmark: str | None = None
    extra: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Run:
    """One search, whose scores are comparable with each other.

    Attributes:
        family: shared by runs that are copies of each other. They are held out together.
        source: the format it was imported from, such as "aflow", "inspect", "journal" or "native".
        primary: whether figures count this run. A family's test and validation copies are not primary.
    """

    id: str
    family: str
    source: str = "native"
    benchmark: str | None = None
    model: str | None = None
    fold: int | None = None
    primary: bool = True
    extra: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Dataset:
    """Workflows, tasks and runs by id. A task whose text is unknown has an empty one."""

    workflows: dict[str, Workflow] = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)
