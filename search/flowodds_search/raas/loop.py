"""Train the controller on cohorts of workflows that share a query."""

from __future__ import annotations

import copy
import dataclasses
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from flowodds import Scorer, Task
from flowodds.racing import Prior
from flowodds_search.contest import RacedEvaluation
from flowodds_search.graders import Grader, as_grader
from flowodds_search.loop import Loop, SearchResult
from flowodds_search.raas.advantages import doubly_robust, should_stop
from flowodds_search.raas.controller import Adam, Controller, Sample
from flowodds_search.raas.operators import DOMAINS, Operator
from flowodds_search.raas.policy import Features, Policy, Shortlist
from flowodds_search.raas.settings import Settings
from flowodds_search.raas.supernet import Supernet
from flowodds_search.session import Job, Session
from flowodds_search.surrogate import Surrogate

_CHECKPOINTS_PER_PASS = 4
_VETO_CONFIDENCE = 0.85


def search(
    session: Session,
    tasks: Sequence[Task],
    *,
    held_out: Sequence[Task] = (),
    grader: Grader | Callable[[str, Task], float] | str | None = None,
    scorer: Any = None,
    embedder: Any = None,
    operators: Sequence[Operator] = (),
    settings: Settings | None = None,
) -> SearchResult:
    """Train a controller that picks a workflow for each query. The winner is a `Policy`.

    Args:
        grader: a name, a function of (answer, task), or None to detect one.
        scorer: a `Scorer`, to run only part of each cohort. None runs the loop as published.
        embedder: has `embed_tasks`, for the controller. By default the scorer, or else the shipped model.
        operators: the user's own, beside the domain's.
    """
    graded = as_grader(grader, [*tasks, *held_out])
    settings = settings or Settings()
    domain = settings.domain or (graded.name if graded.name in DOMAINS else "text")
    supernet = Supernet(domain, graded.answer_format, operators)
    if supernet.runs_code:
        session.sandbox.require()
    loop = Raas(session, tasks, graded, scorer, settings)
    embedder = embedder or scorer or Scorer.load()
    loop.prepare(supernet, embedder)
    return loop.conduct(held_out, embedder)


class _Outcome(NamedTuple):
    score: float
    reward: float


@dataclasses.dataclass
class _Cohort:
    """`outcomes` is by member, and lacks those that were not run or met an outage."""

    task: Task
    label: str
    samples: list[Sample]
    started: int = 0
    outcomes: dict[int, _Outcome] = dataclasses.field(default_factory=dict)


class Raas(Loop):
    method = "raas"
    settings: Settings

    def prepare(self, supernet: Supernet, embedder: Any) -> None:
        settings, self._model = self.settings, self.session.executor.name
        self._rng = np.random.default_rng(settings.seed)
        self._queries = embedder.embed_tasks(self.tasks).astype(float)
        embeddings = embedder.embed_tasks([f"{o.name}: {o.description}" for o in supernet.operators])
        weights = Controller.initial_weights(settings.layers, embeddings.shape[1], self._rng)
        roles = [operator.role for operator in supernet.operators]
        controller = Controller(weights, embeddings, roles, settings.threshold, settings.logit_scale)
        self._policy = Policy(controller, supernet, embedder)
        self._adam = Adam(settings.learning_rate)
        self._recent: deque[float] = deque(maxlen=max(len(self.tasks), 20))
        if self.scorer is not None:
            self._features = Features.fit(self.scorer, supernet, self._queries)
            self._surrogate = Surrogate(
                self._features([(0,)], self.tasks[0], self._queries[0], self._model), trust=0.5
            )

    def best(self) -> tuple[Policy, float] | None:
        """The latest controller, with the mean score of the workflows drawn for the latest queries."""
        return (self._policy, statistics.fmean(self._recent)) if self._recent else None

    def run(self) -> None:
        if self.scorer is None or self.settings.shortlist == 1:
            self._train()
        else:
            self.train_then_race(self._train, self._choose_policy)

    def _train(self) -> None:
        size = self.settings.batch
        for number in range(1, self.settings.passes + 1):
            order = self._rng.permutation(len(self.tasks))
            batches = [order[start : start + size] for start in range(0, len(order), size)]
            for position, batch in enumerate(batches, 1):
                self._step(batch, f"pass {number}")
                if position == len(batches) or position % -(-len(batches) // _CHECKPOINTS_PER_PASS) == 0:
                    self.checkpoint(f"pass {number}, batch {position}")

    def _step(self, batch: np.ndarray, label: str) -> None:
        settings, controller = self.settings, self._policy.controller
        cohorts = [
            _Cohort(
                self.tasks[index], label, controller.sample(self._queries[index], self._rng, settings.cohort)
            )
            for index in batch
        ]
        try:
            credits = list(self._measure_all(cohorts) if self.scorer is None else self._measure_some(cohorts))
        finally:
            self._recent.extend(
                statistics.fmean(o.score for o in c.outcomes.values()) for c in cohorts if c.outcomes
            )
        samples = [sample for members, _ in credits for sample in members]
        coefficients = [value / len(values) / len(credits) for _, values in credits for value in values]
        if samples:
            stepped = copy.copy(controller)
            gradient = controller.gradient(samples, coefficients, exact=settings.exact)
            stepped.weights = self._adam.ascend(controller.weights, gradient)
            self._policy = dataclasses.replace(self._policy, controller=stepped)

    def _measure_all(self, cohorts: list[_Cohort]) -> Iterator[tuple[list[Sample], np.ndarray]]:
        settings = self.settings
        drawing, count = cohorts, max(2, settings.tau) if settings.tau else settings.cohort
        while drawing:
            self._execute(drawing, count)
            drawing, count = [cohort for cohort in drawing if not self._is_complete(cohort)], 1
        for cohort in cohorts:
            if cohort.outcomes:
                rewards = np.array([outcome.reward for outcome in cohort.outcomes.values()])
                members = [cohort.samples[member] for member in cohort.outcomes]
                yield members, rewards if settings.absolute else rewards - rewards.mean()

    def _is_complete(self, cohort: _Cohort) -> bool:
        rewards, scores = (
            [o.reward for o in cohort.outcomes.values()],
            [o.score for o in cohort.outcomes.values()],
        )
        stops = should_stop(rewards, scores, self.settings.tau, self.settings.literal_stop)
        return stops or cohort.started == len(cohort.samples)

    def _measure_some(self, cohorts: list[_Cohort]) -> Iterator[tuple[list[Sample], np.ndarray]]:
        """Members are drawn independently, so the first few are a uniform choice among them."""
        described, estimates = [], []
        for cohort in cohorts:
            choices = [sample.chosen for sample in cohort.samples]
            described.append(self._features(choices, cohort.task, cohort.samples[0].query, self._model))
            scores = self._surrogate.mean(described[-1], cohort.task)
            estimates.append(scores - self._cost_per_call() * self._features.calls(choices))
        self._execute(cohorts, self.settings.execute)
        for cohort, blocks, estimated in zip(cohorts, described, estimates, strict=True):
            for member, outcome in cohort.outcomes.items():
                self._surrogate.observe(blocks, member, cohort.task, outcome.score)
            if cohort.outcomes:
                rewards = {member: outcome.reward for member, outcome in cohort.outcomes.items()}
                yield cohort.samples, doubly_robust(estimated, rewards, relative=not self.settings.absolute)

    def _execute(self, cohorts: list[_Cohort], count: int) -> None:
        """Run the next `count` members of each cohort."""
        settings, members = self.settings, []
        for cohort in cohorts:
            first, cohort.started = cohort.started, min(cohort.started + count, len(cohort.samples))
            members += [(cohort, member) for member in range(first, cohort.started)]
        jobs = [
            Job(
                self._policy.supernet.architecture(c.samples[member].chosen, self._model),
                c.task,
                f"{c.label} {member} {repeat}",
            )
            for c, member in members
            for repeat in range(settings.repeats)
        ]
        results = self.session.measure(jobs, self.grader)
        for cohort, member in members:
            if runs := list(filter(None, [next(results) for _ in range(settings.repeats)])):
                scores = sorted(run.score for run in runs)
                score = statistics.fmean(scores[len(scores) // 5 : len(scores) - len(scores) // 5])
                costs = [
                    settings.cost_weight * run.usage.dollars + settings.call_weight * run.usage.calls
                    for run in runs
                ]
                cohort.outcomes[member] = _Outcome(score, score - statistics.fmean(costs))

    def _cost_per_call(self) -> float:
        used = self.session.progress
        return self.settings.call_weight + self.settings.cost_weight * used.dollars / max(used.calls, 1)

    def _choose_policy(self) -> None:
        """Take the best of several samples per query, unless a race shows that one sample does better."""
        shortlist = Shortlist(
            self.settings.shortlist, self._features, self._surrogate.weights, self._cost_per_call()
        )
        policies = [self._policy, dataclasses.replace(self._policy, shortlist=shortlist)]
        runs = self.settings.final_runs(len(self.tasks))
        rows = self._rng.permutation(len(self.tasks))[:runs]
        tasks = [self.tasks[row] for row in rows]
        odds = np.zeros((len(policies), len(tasks)))
        for column, (task, query) in enumerate(zip(tasks, self._queries[rows], strict=True)):
            choices = [policy.choose(task, query, self._model) for policy in policies]
            odds[:, column] = self._surrogate.mean(self._features(choices, task, query, self._model), task)

        def measure(cells: list[tuple[Policy, Task, int]]) -> Iterator[float | None]:
            jobs = [Job(policy.programs([task], self._model)[0], task, "final") for policy, task, _ in cells]
            for result in self.session.measure(jobs, self.grader):
                yield result and max(result.score - shortlist.cost_per_call * result.usage.calls, 0.0)

        prior = Prior(odds.clip(0.02, 0.98), uncertainty=[0.03, 0.03])
        race = RacedEvaluation(
            tasks, measure, lambda *_: prior, seed=self.settings.seed, batch=self.session.concurrency
        )
        race.add(policies)
        try:
            race.run(runs)
        finally:
            # So short a race is noisy, and choosing by its leader alone would be near a coin toss.
            is_vetoed = not race.standings()[1].runs or race.beats(0, 1) >= _VETO_CONFIDENCE
            self._policy = policies[0 if is_vetoed else 1]
