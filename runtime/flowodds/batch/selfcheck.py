"""Score a stored batch on a device, and compare results and speed with the CPU's.

scripts/build_selfcheck.py writes the expected odds, and must be run when the shipped model changes.
"""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from importlib.resources import files
from itertools import cycle
from typing import Any

import numpy as np

from flowodds.features.text import Floats
from flowodds.scorer import Scorer
from flowodds.workflow import Workflow

STORED = files("flowodds.batch") / "selfcheck.json"
TOLERANCE = 1e-4
# Enough to fill one run on a GPU.
_TIMED_WORKFLOWS, _TIMED_TASKS = 512, 100


@dataclass(frozen=True)
class DeviceCheck:
    """How one device did.

    Attributes:
        provider: the onnxruntime provider that really loaded.
        error: the largest difference in odds from the stored ones, and from the CPU's on a full batch.
            None if some odds were not numbers.
        rate: workflows a second through the network, against 100 tasks.
        speed_up: that rate over the CPU's, on one thread.
        preparing_rate: workflows a second that one core traces and featurises, which no GPU speeds up.
    """

    provider: str
    ok: bool
    error: float | None
    rate: float
    speed_up: float
    preparing_rate: float


class SelfCheck:
    """Call `run` with a scorer on the CPU first: the others are compared with it."""

    def __init__(self) -> None:
        stored: dict[str, Any] = json.loads(STORED.read_bytes())
        self._workflows = [Workflow.from_dict(record) for record in stored["workflows"]]
        self._tasks, self._expected = stored["tasks"], np.array(stored["odds"])
        self._many_workflows = [
            Workflow.from_dict(json.loads(json.dumps(record).replace(" the ", f" the {number} ")))
            for number, record in zip(range(_TIMED_WORKFLOWS), cycle(stored["workflows"]))
        ]
        self._many_tasks = [f"{at}. {text}" for at, text in zip(range(_TIMED_TASKS), cycle(self._tasks))]
        self._first: tuple[Floats, float] | None = None

    def run(self, scorer: Scorer) -> DeviceCheck:
        odds = scorer.score(self._workflows, self._tasks)
        started = time.perf_counter()
        prepared = scorer.engine.prepare(self._many_workflows, None, scorer.device)
        preparing = time.perf_counter() - started
        # A GPU compiles and allocates on the first pass. Prepared runs bypass the cache, so both do the work.
        for _ in range(2):
            started = time.perf_counter()
            many = scorer.predict(self._many_workflows, self._many_tasks, prepared=prepared).odds
            rate = _TIMED_WORKFLOWS / (time.perf_counter() - started)
        reference, reference_rate = self._first = self._first or (many, rate)
        error = float(np.max([np.abs(odds - self._expected).max(), np.abs(many - reference).max()]))
        return DeviceCheck(
            provider=scorer.engine.provider,
            ok=error <= TOLERANCE,
            error=error if np.isfinite(error) else None,
            rate=rate,
            speed_up=rate / reference_rate,
            preparing_rate=_TIMED_WORKFLOWS / preparing,
        )
