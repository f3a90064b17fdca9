"""The odds that an LLM agent workflow solves a task, without running it."""

import importlib.util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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
_HOMES = {
    **dict.fromkeys(("CandidateCrash", "Race", "compare", "race"), "racing"),
    **dict.fromkeys(("load", "load_tasks"), "readers"),
    **{"Outcome": "outcome", "Scorer": "scorer", "Task": "task", "Workflow": "workflow", "check": "checks"},
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Nothing is imported until it is used, so the command starts in time to report a broken install."""
        if name in _HOMES:
            return getattr(importlib.import_module(f"flowodds.{_HOMES[name]}"), name)
        if name.isidentifier() and importlib.util.find_spec(f"flowodds.{name}"):
            return importlib.import_module(f"flowodds.{name}")
        raise AttributeError(f"module 'flowodds' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
