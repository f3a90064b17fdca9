"""What the user says about the fields of recorded results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Columns:
    """Names the columns of a flat table, where they have no usual name.

    Attributes:
        score: in a log, this names the scorer or metric to take in place of the first.
        candidates: the columns of a wide table that each hold one candidate's scores.
        headers: what the names of those columns are. By default, one that looks like an LLM's is an LLM.
    """

    task: str | None = None
    score: str | None = None
    prompt: str | None = None
    model: str | None = None
    cost: str | None = None
    seconds: str | None = None
    candidates: Sequence[str] = ()
    headers: Literal["prompts", "models"] | None = None


USUAL = Columns()
