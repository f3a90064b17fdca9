"""What every integration needs: its host library, checked options, and a race that knows its workflows."""

from __future__ import annotations

import importlib
from typing import Any

from flowodds import Race, Workflow
from flowodds.errors import InputError, MissingExtraError
from flowodds.storage.identity import identify


def import_host(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        # A host that is installed but lacks a dependency of its own has a better message than ours.
        if (error.name or "").partition(".")[0] != module.partition(".")[0]:
            raise
        raise MissingExtraError(f"flowodds_search.integrations.{extra}", extra) from error


def require_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}")
    return value


def require_workflow(value: Any, maker: str) -> Workflow:
    if not isinstance(value, Workflow):
        raise InputError(
            f"{maker} must return a Workflow, not {type(value).__name__}; "
            "see Workflow.from_dict and Workflow.from_code"
        )
    return value


class Entrants:
    """Hosts propose the same workflow again and again. It enters the race once, and keeps its outcomes."""

    def __init__(self, race: Race) -> None:
        self._race = race
        self._indexes: dict[str, int] = {}

    def enter(self, workflows: list[Workflow]) -> list[int]:
        """Each workflow's index in the race."""
        new: dict[str, Workflow] = {}
        keys = [identify(workflow) or f"{workflow.id} {workflow.key}" for workflow in workflows]
        for key, workflow in zip(keys, workflows, strict=True):
            if key not in self._indexes:
                new.setdefault(key, workflow)
        self._indexes.update(zip(new, self._race.add(new.values()), strict=True))
        return [self._indexes[key] for key in keys]
