"""AdaptFlow's settings, and the calls that they imply."""

from __future__ import annotations

import math
from dataclasses import dataclass

from flowodds_search.adaptflow.seeds import SEED_CALLS
from flowodds_search.loop import require_at_least

_CALLS_PER_RUN = (2, 12)


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's.

    Attributes:
        cluster_field: a field of each task that names its topic, in place of k-means.
        margin: by how much a proposal must beat its cluster's best to end the inner loop.
        while_improving: end the inner loop when a step fails to improve, and not when one succeeds.
        adapt: specialise the winner to each cluster of held-out tasks, without their answers.
        description: what the optimizer is told about the family of tasks.
        drafts: with a scorer, the proposals drafted per step.
        race_share: with a scorer, the runs per step, as a share of one workflow's full evaluation.
    """

    clusters: int = 6
    cluster_field: str | None = None
    outer: int = 3
    inner: int = 6
    margin: float = 0.0
    while_improving: bool = False
    reflect: bool = True
    adapt: bool = True
    description: str = ""
    drafts: int = 3
    race_share: float = 0.3
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(self, clusters=1, outer=0, inner=1, margin=0, drafts=1, race_share=0.001, seed=0)

    def race_budget(self, tasks: int, evaluations: int = 1) -> int:
        """The runs that stand in for this many full evaluations."""
        return max(2, math.ceil(self.race_share * tasks * evaluations))

    def estimate_calls(self, tasks: int, held_out: int, with_scorer: bool) -> tuple[int, int]:
        """A likely range, if generated workflows make 2 to 12 calls a task. Repairs and retries are extra."""
        clusters = min(self.clusters, tasks)
        share, drafts = (self.race_share, self.drafts) if with_scorer else (1, 1)
        shared_steps = 1 + self.reflect
        low, high = (
            share * tasks * (seed_calls + self.outer * (steps + shared_steps) * calls)
            + self.outer * drafts * (clusters * steps + shared_steps)
            + held_out * calls * (1 + self.adapt)
            + self.adapt * min(clusters, held_out) * (1 + calls)
            for seed_calls, calls, steps in zip(SEED_CALLS, _CALLS_PER_RUN, (1, self.inner), strict=True)
        )
        return math.ceil(low), math.ceil(high)
