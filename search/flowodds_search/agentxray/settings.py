"""AgentXRay's settings, and the calls that they imply."""

from __future__ import annotations

from dataclasses import dataclass

from flowodds.errors import InputError
from flowodds_search.loop import require_at_least
from flowodds_search.loop.forecast import Work


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's.

    Attributes:
        depth, width: L, the most steps in a chain, and M, the most children of a node.
        colouring: stop widening the most promising nodes, so that the search goes deeper.
        beta: the quantile of active nodes' scores above which a node is red. Higher means fewer reds.
        good_enough: a descent ends at a node whose output is more similar than this.
        drafts: with a scorer, the continuations that are estimated before one is run.
    """

    iterations: int = 20
    depth: int = 6
    width: int = 16
    colouring: bool = True
    beta: float = 0.5
    good_enough: float = 0.8
    drafts: int = 48
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(self, iterations=1, depth=1, width=1, beta=0, good_enough=0, drafts=1, seed=0)
        if self.beta > 1:
            raise InputError(f"beta must be between 0 and 1, not {self.beta}")

    @property
    def final_runs(self) -> int:
        """A race with barely a run for each finalist would tell less than as many more iterations."""
        return self.iterations // 4 if self.iterations >= 16 else 0

    def forecast(self, tasks: int, held_out: int, with_scorer: bool, entrants: int = 0) -> list[Work]:
        """From one call for each run of a chain, to one for each step. Retries are extra."""
        whole = held_out + with_scorer * self.final_runs
        runs = self.iterations + whole
        return [Work(runs, runs), Work(self.iterations * self.depth + whole, runs * self.depth)]

    def estimate_calls(self, tasks: int, held_out: int, with_scorer: bool) -> tuple[int, int]:
        low, high = self.forecast(tasks, held_out, with_scorer)
        return low.all_calls, high.all_calls

    def first_proposal(self, tasks: int, with_scorer: bool, entrants: int = 0) -> Work:
        """One chain of full depth."""
        return Work(self.depth, self.depth)
