"""The workflows drawn for one query, and their runs."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from flowodds import Task
from flowodds_search.graders import Grader
from flowodds_search.llm.caps import Usage
from flowodds_search.llm.receipts import Result
from flowodds_search.raas.advantages import draws_before_stop, should_stop
from flowodds_search.raas.controller import Sample
from flowodds_search.raas.policy import Policy
from flowodds_search.raas.settings import Settings
from flowodds_search.session import Job, Session


class Outcome(NamedTuple):
    score: float
    reward: float


class Bench(NamedTuple):
    """Where cohorts run."""

    session: Session
    grader: Grader
    settings: Settings


@dataclass
class Cohort:
    """All members run on one LLM, so that their advantages compare operators alone.

    Attributes:
        policy: the one that drew them.
        outcomes: by member. It lacks those that were not run or met an outage.
    """

    bench: Bench
    policy: Policy
    task: Task
    model: str
    label: str
    samples: list[Sample]
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    _started: range = range(0)
    _results: Iterator[Result | None] = field(default_factory=lambda: iter(()))

    def start(self, count: int) -> None:
        """Begin the runs of the next `count` members."""
        session, grader, settings = self.bench
        self._started = range(self._started.stop, min(self._started.stop + count, len(self.samples)))
        jobs = [
            Job(
                self.policy.program(self.samples[member].chosen, self.model, session.executor.name),
                self.task,
                f"{self.label} {member} {repeat}",
            )
            for member in self._started
            for repeat in range(settings.repeats)
        ]
        self._results = session.measure(jobs, grader)

    def gather(self) -> None:
        """Wait for the members that were started last."""
        settings = self.bench.settings
        for member in self._started:
            if runs := list(filter(None, [next(self._results) for _ in range(settings.repeats)])):
                scores = sorted(run.score for run in runs)
                score = statistics.fmean(scores[len(scores) // 5 : len(scores) - len(scores) // 5])
                used = sum((run.usage for run in runs), Usage())
                cost = settings.cost_weight * used.dollars + settings.call_weight * used.calls
                self.outcomes[member] = Outcome(score, score - cost / len(runs))
                self.usage += used

    def draw_until_stop(self) -> None:
        """Gather, and run more members until the paper's rule is met. Those it must draw run together."""
        settings = self.bench.settings
        self.gather()
        while self._started.stop < len(self.samples):
            outcomes = self.outcomes.values()
            rewards, scores = [o.reward for o in outcomes], [o.score for o in outcomes]
            if should_stop(rewards, scores, settings.tau, settings.literal_stop):
                return
            self.start(draws_before_stop(scores, settings.tau, settings.literal_stop))
            self.gather()
