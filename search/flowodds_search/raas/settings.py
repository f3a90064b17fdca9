"""RAAS's settings, and the calls that they imply."""

from __future__ import annotations

from dataclasses import dataclass

from flowodds.errors import InputError
from flowodds_search.loop import require_at_least
from flowodds_search.loop.forecast import Work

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

    def first_runs(self, with_scorer: bool) -> int:
        """The members of a cohort that start at once."""
        wanted = self.execute if with_scorer else max(2, self.tau) if self.tau else self.cohort
        return min(wanted, self.cohort)

    def forecast(self, tasks: int, held_out: int, with_scorer: bool, entrants: int = 0) -> list[Work]:
        """A low and a high guess, if a sampled workflow makes 4 to 12 calls. Retries are extra."""
        fewest, others = self.first_runs(with_scorer), held_out + with_scorer * self.final_runs(tasks)
        members = fewest, fewest if with_scorer else self.cohort
        runs = [self.passes * tasks * count * self.repeats + others for count in members]
        return [Work(count, count * calls) for count, calls in zip(runs, _CALLS_PER_RUN, strict=True)]

    def estimate_calls(self, tasks: int, held_out: int, with_scorer: bool) -> tuple[int, int]:
        low, high = self.forecast(tasks, held_out, with_scorer)
        return low.all_calls, high.all_calls

    def first_proposal(self, tasks: int, with_scorer: bool, entrants: int = 0) -> Work:
        """Ample for the controller's first update."""
        runs = min(self.batch, tasks) * (self.first_runs(True) if with_scorer else self.cohort) * self.repeats
        return Work(runs, runs * _CALLS_PER_RUN[1])
