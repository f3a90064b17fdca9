"""The odds that an LLM agent workflow solves a task, without running it."""

from flowodds.racing import CandidateCrash, Race, race
from flowodds.task import Task
from flowodds.workflow import Workflow

__all__ = ["CandidateCrash", "Race", "Task", "Workflow", "race"]
