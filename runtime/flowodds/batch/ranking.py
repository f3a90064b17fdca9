"""Every candidate's result, at 32 bytes of memory each. Ids and findings wait in a temporary file."""

from __future__ import annotations

import heapq
import json
import tempfile
from array import array
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from flowodds.batch.jobs import Batch, BatchResult
from flowodds.workflow import Workflow

Row = dict[str, Any]

_DETAILS_KEPT_IN_MEMORY = 8 << 20
_DECIMALS = 6


class Ranking:
    """Add every batch in input order, then read. Equal scores keep that order.

    Attributes:
        tasks, unfamiliar_tasks: how many tasks the scores are for, and how many are unlike the training data.
        model: the LLM assumed for workflows that name none.
    """

    def __init__(self, tasks: int, model: str | None, leaders: int) -> None:
        self.tasks, self.model = tasks, model
        self.scores = array("f")
        self.most_calls = array("i")
        self.unfamiliar_tasks = 0
        self._fewest_calls = array("i")
        self._uncertainties = array("f")
        self._offsets = array("q")
        self._details = tempfile.SpooledTemporaryFile(_DETAILS_KEPT_IN_MEMORY)  # noqa: SIM115
        self._size = 0
        self._leaders: list[tuple[float, int, Workflow]] = []
        self._leaders_wanted = leaders

    def __len__(self) -> int:
        return len(self.scores)

    def __enter__(self) -> Ranking:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._details.close()

    def add(self, batch: Batch, result: BatchResult) -> None:
        self.unfamiliar_tasks = result.unfamiliar_tasks
        for workflow, (score, uncertainty, (fewest, most), details) in zip(batch, result.rows, strict=True):
            # Rounded, so that copies of a workflow tie whichever batches they were in.
            self.scores.append(round(score, _DECIMALS))
            self._uncertainties.append(uncertainty)
            self._fewest_calls.append(fewest)
            self.most_calls.append(most)
            self._offsets.append(self._size)
            self._size += len(details) + 1
            if self._leaders_wanted:
                keep = heapq.heappush if len(self._leaders) < self._leaders_wanted else heapq.heappushpop
                keep(self._leaders, (self.scores[-1], -len(self), workflow))
        self._details.write(b"".join(row.details + b"\n" for row in result.rows))

    @cached_property
    def order(self) -> np.ndarray:
        """Input positions, best first."""
        return np.argsort(-np.asarray(self.scores), kind="stable")

    def leaders(self) -> list[Workflow]:
        """The best workflows themselves, best first."""
        return [workflow for _, _, workflow in sorted(self._leaders, reverse=True)]

    def rows(self, top: int | None = None) -> Iterator[Row]:
        """Best first, with the fields of the JSON Lines format."""
        return (self.row(rank) for rank in range(1, min(len(self) if top is None else top, len(self)) + 1))

    def row(self, rank: int) -> Row:
        """The best has rank 1."""
        if not 1 <= rank <= len(self):
            raise IndexError(f"there is no rank {rank}: ranks start at 1, and {len(self):,} were ranked")
        at = int(self.order[rank - 1])
        self._details.seek(self._offsets[at])
        details = json.loads(self._details.readline())
        return {
            "rank": rank,
            "id": details.pop("id"),
            "score": round(self.scores[at], _DECIMALS),
            "basis": "predicted",
            "uncertainty": round(self._uncertainties[at], _DECIMALS),
            "min_llm_calls": self._fewest_calls[at],
            "max_llm_calls": self.most_calls[at],
            **details,
        }


def calls_text(row: Row) -> str:
    fewest, most = row["min_llm_calls"], row["max_llm_calls"]
    return str(most) if fewest == most else f"{fewest}-{most}"


def notes_text(row: Row) -> str:
    """Such as "error: undefined-name; unfamiliar"."""
    notes = []
    for severity in ("error", "warning"):
        if codes := dict.fromkeys(f["code"] for f in row["findings"] if f["severity"] == severity):
            notes.append(f"{severity}: {', '.join(codes)}")
    return "; ".join(notes + ["unfamiliar"] * row["unfamiliar"])
