"""AdaptFlow's settings, and the calls that they imply."""

from __future__ import annotations

import math
from dataclasses import dataclass

from flowodds_search.adaptflow.seeds import SEED_CALLS
from flowodds_search.loop import require_at_least
from flowodds_search.loop.forecast import Work

_CALLS_PER_RUN = (2, 12)
_SEEDS, _LONGEST_SEED = 6, 7


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's.

    Attributes:
        cluster_field: a field of each task that names its topic, in place of k-means.
        margin: by how much a proposal must beat its cluster's best to end the inner loop.
        while_improving: end the inner loop when a step fails to improve, and not when one succeeds.
        adapt: specialise the winner to each cluster of held-out tasks, without their answers.
        describe_clusters: adapt to the optimizer's description of a cluster, as the paper does, and not to
            a sample of its tasks, as the paper's code does.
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
    describe_clusters: bool = False

    def __post_init__(self) -> None:
        require_at_least(self, clusters=1, outer=0, inner=1, margin=0, drafts=1, race_share=0.001, seed=0)

    def race_budget(self, tasks: int, evaluations: int = 1) -> int:
        """The runs that stand in for this many full evaluations."""
        return max(2, math.ceil(self.race_share * tasks * evaluations))

    def forecast(self, tasks: int, held_out: int, with_scorer: bool, entrants: int = 0) -> list[Work]:
        """A low and a high guess, if generated workflows make 2 to 12 calls a task. Repairs are extra.

        `entrants` counts a start and any further LLMs, each of which adds a seed.
        """
        clusters, adapted = min(self.clusters, tasks), self.adapt * min(self.clusters, tasks, held_out)
        share, drafts = (self.race_share, self.drafts) if with_scorer else (1, 1)
        shared_steps, guesses = 1 + self.reflect, []
        for seed_calls, calls, steps in zip(SEED_CALLS, _CALLS_PER_RUN, (1, self.inner), strict=True):
            runs = share * tasks * (entrants + self.outer * (steps + shared_steps))
            runs += held_out * (1 + self.adapt) + adapted
            asked = self.outer * drafts * (clusters * steps + shared_steps)
            asked += adapted * (1 + self.describe_clusters)
            guesses.append(
                Work(runs + share * tasks * _SEEDS, runs * calls + share * tasks * seed_calls, asked)
            )
        return guesses

    def estimate_calls(self, tasks: int, held_out: int, with_scorer: bool) -> tuple[int, int]:
        low, high = self.forecast(tasks, held_out, with_scorer)
        return low.all_calls, high.all_calls

    def first_proposal(self, tasks: int, with_scorer: bool, entrants: int = 0) -> Work:
        """Ample for the seeds and a first step in each cluster. A race may favour the longest seed."""
        clusters = min(self.clusters, tasks) if self.outer else 0
        seeding, step, drafts = (_SEEDS + entrants) * tasks, tasks if clusters else 0, 1
        calls = (SEED_CALLS[1] + entrants * _LONGEST_SEED) * tasks
        if with_scorer:
            seeding, drafts = self.race_budget(tasks, _SEEDS + entrants), self.drafts
            step, calls = clusters * self.race_budget(tasks // max(clusters, 1)), seeding * _LONGEST_SEED
        return Work(seeding + step, calls + step * _LONGEST_SEED, clusters * drafts)
