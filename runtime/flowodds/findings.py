"""What `check` reports."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]
# The code of the warning on source of an unknown kind, which is neither broken nor scored.
UNREADABLE = "unreadable"


@dataclass(frozen=True, slots=True)
class Finding:
    """A defect. An error fails on every path; a warning probably scores badly.

    `line` counts from 1 within `part`, the workflow's "code" or its "prompts". It is None where
    the defect has no single place.
    """

    severity: Severity
    code: str
    message: str
    line: int | None = None
    part: Literal["code", "prompts"] = "code"
