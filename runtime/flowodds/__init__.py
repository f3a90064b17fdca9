"""The odds that an LLM agent workflow solves a task, without running it."""

from flowodds.checks import check
from flowodds.outcome import Outcome
from flowodds.racing import CandidateCrash, Race, compare, race
from flowodds.readers import load, load_tasks
from flowodds.scorer import Scorer
from flowodds.task import Task
from flowodds.workflow import Workflow

__all__ = [
    "CandidateCrash",
    "Outcome",
    "Race",
    "Scorer",
    "Task",
    "Workflow",
    "check",
    "compare",
    "load",
    "load_tasks",
    "race",
]
