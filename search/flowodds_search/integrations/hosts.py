"""What integrations share: their host and its failures, checked options, and a race's entrants."""

from __future__ import annotations

import importlib
import traceback
from typing import Any

from flowodds import Race, Workflow
from flowodds.errors import InputError, MissingExtraError
from flowodds.storage.identity import identify
from flowodds_search.llm.failures import AttemptFailed, failure_in_body, failure_of


def import_host(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        # A host that is installed but lacks a dependency of its own has a better message than ours.
        if (error.name or "").partition(".")[0] != module.partition(".")[0]:
            raise
        raise MissingExtraError(f"flowodds_search.integrations.{extra.replace('-', '_')}", extra) from error


def endpoint_failure(error: BaseException) -> AttemptFailed | None:
    """The failure of an LLM endpoint that is behind a host's exception, if one is.

    The `openai` client returns an error inside a 200 as a completion without choices, on which its caller
    then trips. That completion is still in one of the traceback's frames.
    """
    if failure := failure_of(error):
        return failure
    for frame, _ in traceback.walk_tb(error.__traceback__):
        for value in frame.f_locals.values():
            if type(value).__name__ == "ChatCompletion" and not value.choices:
                return failure_in_body(value.to_dict(warnings=False))
    return endpoint_failure(error.__cause__) if error.__cause__ else None


def is_own_fault(failure: AttemptFailed) -> bool:
    """A prompt that is too long or malformed is the candidate's doing, and scores 0."""
    return failure.kind in ("too-long", "rejected")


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
