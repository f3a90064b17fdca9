"""Entries of ADAS and AdaptFlow archives."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from flowodds.readers.files.fields import parse_score
from flowodds.workflow import Workflow

FIELDS = ("name", "thought", "generation", "fitness")

_PERCENTAGE = re.compile(r"\d+(?:[.,]\d+)?\s*%")
_CONFIDENCE_LEVEL = re.compile(r"\d+% Bootstrap", re.IGNORECASE)


def is_entry(record: Mapping[str, Any]) -> bool:
    """Native records have an id or nodes. AdaptFlow leaves empty objects in its archives."""
    return "id" not in record and "nodes" not in record and (not record or any(f in record for f in FIELDS))


def read_entry(record: Mapping[str, Any], number: int) -> Workflow | None:
    """None for an entry without code, which the search left behind when its own LLM call failed."""
    if record.get("code") in (None, ""):
        return None
    # Names recur within an archive, so the id starts with the entry's place.
    name = " ".join(str(record.get("name") or "").split())
    return Workflow.from_dict({**record, "id": f"{number}-{name}" if name else str(number)})


def fitness(workflow: Workflow) -> float | None:
    """The last percentage: the median in ADAS, the only one in AdaptFlow."""
    value = workflow.extra.get("fitness")
    if not isinstance(value, str):
        return parse_score(value)
    percentages = _PERCENTAGE.findall(_CONFIDENCE_LEVEL.sub("", value))
    return parse_score(percentages[-1] if percentages else value)
