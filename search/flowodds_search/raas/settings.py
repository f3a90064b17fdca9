"""RAAS's settings, and the calls that they imply."""

from __future__ import annotations

import math
from dataclasses import dataclass

from flowodds.errors import InputError
from flowodds_search.loop import require_at_least

_CALLS_PER_RUN = (4, 12)


@dataclass(frozen=True)
class Settings:
    """The defaults are those of MaAS, with cohorts of five.

    Attributes:
        domain: "math", "number", "code" or "text", for the operators and fixed steps. None: by grader.
        cohort: R, the most workflows drawn for one query.
        tau: stop drawing after this many good samples in a row. 0 always draws the whole cohort.
        literal_stop: let failures count as good samples when all fail, as the paper's rule does.
        absolute: reinforce by raw reward, as MaAS does, and not by advantage.
        repeats: executions per workflow, combined by a trimmed mean.
        cost_weight, call_weight: reward lost per dollar, and per LLM call.
        exact: use the exact log-probability of draws without replacement.
        execute: with a scorer, how many of each cohort really run.
        shortlist: with a scorer, a second way to answer is to draw this many and run the most promising.
            A last race can veto it. 1 turns it off.
    """

    domain: str | None = None
    passes: int = 4
    batch: int = 4
    cohort: int = 5
    tau: int = 3
    literal_stop: bool = False
    absolute: bool = False
    repeats: int = 1
    cost_weight: float = 3.0
    call_weight: float = 0.0
    layers: int = 4
    threshold: float = 0.3
    logit_scale: float = 1.0
    learning_rate: float = 0.01
    exact: bool = False
    execute: int = 2
    shortlist: int = 8
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(
            self, passes=1, batch=1, cohort=1 if self.absolute else 2, tau=0, repeats=1, layers=1
        )
        require_at_least(self, cost_weight=0, call_weight=0, threshold=0, logit_scale=0, learning_rate=0)
        require_at_least(self, execute=1, shortlist=1, seed=0)
        if self.logit_scale > 100:
            raise InputError(f"logit_scale must be at most 100, not {self.logit_scale}")

    def final_runs(self, tasks: int) -> int:
        return max(2, tasks // 4) if self.shortlist > 1 else 0

    def estimate_calls(self, tasks: int, held_out: int, with_scorer: bool) -> tuple[int, int]:
        """A likely range, if a sampled workflow makes 4 to 12 calls. Retries are extra."""
        fewest = min(max(2, self.tau), self.cohort) if self.tau else self.cohort
        members = (min(self.execute, self.cohort),) * 2 if with_scorer else (fewest, self.cohort)
        others = held_out + with_scorer * self.final_runs(tasks)
        low, high = (
            math.ceil((self.passes * tasks * count * self.repeats + others) * calls)
            for count, calls in zip(members, _CALLS_PER_RUN, strict=True)
        )
        return low, high
