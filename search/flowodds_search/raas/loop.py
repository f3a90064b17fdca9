"""Train the controller on cohorts of workflows that share a query."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flowodds import Scorer, Task
from flowodds.errors import InputError
from flowodds.racing import Prior
from flowodds_search.errors import CapReached, SearchStopped
from flowodds_search.graders import Grader, as_grader, whole_task
from flowodds_search.llm.caps import Usage
from flowodds_search.llm.receipts import Result
from flowodds_search.loop import Loop, SearchResult, Start, Winner
from flowodds_search.loop.contest import RacedEvaluation
from flowodds_search.loop.start import StartLike
from flowodds_search.loop.surrogate import Blocks, Surrogate
from flowodds_search.raas.advantages import doubly_robust
from flowodds_search.raas.cohort import Bench, Cohort
from flowodds_search.raas.controller import Adam, Controller, Sample
from flowodds_search.raas.operators import DOMAINS, Operator
from flowodds_search.raas.policy import Features, Policy, Shortlist
from flowodds_search.raas.settings import Settings
from flowodds_search.raas.supernet import Supernet
from flowodds_search.session import Job, Session

_CHECKPOINTS_PER_PASS = 4
_VETO_CONFIDENCE = 0.85
_QUERIES_TO_COMPARE_LLMS = 32
SCORER_TRUST = 0.5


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
    start: StartLike = None,
    models: Sequence[str] = (),
) -> SearchResult:
    """Train a controller that picks a workflow for each query. The winner is a `Policy`.

    Args:
        grader: a name, a function of (answer, task), or None to detect one.
        scorer: a `Scorer`, to run only part of each cohort. None runs the loop as published.
        embedder: has `embed_tasks`, for the controller. By default the scorer, or else the shipped model.
        operators: the user's own, beside the domain's.
        start: the user's workflow or its file. Its prompts become operators, it meets the trained policy in
            a last duel, and it is the baseline on `held_out`.
        models: further LLMs at the executor's endpoint, to choose among for each query. It needs `scorer`.
    """
    graded = as_grader(grader, [*tasks, *held_out], session.receipts.path)
    settings = settings or Settings()
    domain = settings.domain or (graded.name if graded.name in DOMAINS else "text")
    loop = Raas(session, tasks, graded, scorer, settings, start, models)
    if loop.models and scorer is None:
        raise InputError("RAAS as published has one LLM; choosing among several needs the scorer")
    if loop.start and isinstance(operators, list | tuple):
        operators = [*operators, *_operators_of(loop.start)]
    supernet = Supernet(domain, graded.answer_format, operators)
    if supernet.runs_code:
        session.sandbox.require()
    embedder = embedder or scorer or Scorer.load()
    loop.prepare(supernet, embedder)
    return loop.conduct(held_out, embedder)


def _operators_of(start: Start) -> list[Operator]:
    """Those steps that need no other step's reply."""
    fed = {target for _, target in start.workflow.edges}
    prompts = [node.prompt.strip() for node in start.plain_steps() if node.id not in fed]
    return [Operator(f"Start{number}", prompt[:300], prompt) for number, prompt in enumerate(prompts, 1)]


class _Batch(NamedTuple):
    """`waits` end when each cohort has run. `checkpoint` names the step, if it is one to report."""

    cohorts: list[Cohort]
    waits: list[Callable[[], None]]
    checkpoint: str | None


class Raas(Loop):
    method = "raas"
    settings: Settings

    def prepare(self, supernet: Supernet, embedder: Any) -> None:
        settings, self._model = self.settings, self.session.executor.name
        self._rng = np.random.default_rng(settings.seed)
        self._queries = embedder.embed_tasks([whole_task(task) for task in self.tasks]).astype(float)
        embeddings = embedder.embed_tasks([f"{o.name}: {o.description}" for o in supernet.operators])
        weights = Controller.initial_weights(settings.layers, embeddings.shape[1], self._rng)
        roles = [operator.role for operator in supernet.operators]
        controller = Controller(weights, embeddings, roles, settings.threshold, settings.logit_scale)
        self._policy = Policy(controller, supernet, embedder)
        self._adam = Adam(settings.learning_rate)
        self._recent: deque[float] = deque(maxlen=max(len(self.tasks), 20))
        self._used = Usage()
        self._llms = [self._model, *self.models] if self.models else []
        if self.scorer is not None:
            self._features = Features.fit(self.scorer, supernet, self._queries, self._llms)
            example = self._features([(0,)], self.tasks[0], self._queries[0], self._model)
            self._surrogate = Surrogate(example, trust=SCORER_TRUST)

    def best(self) -> tuple[Policy, float] | None:
        """The latest controller, with the mean score of the workflows drawn for the latest queries."""
        return (self._policy, statistics.fmean(self._recent)) if self._recent else None

    def read_winner(self, file: Path, manifest: dict[str, Any]) -> Winner:
        return Policy.read(file, manifest, None, self._policy.supernet.operators)

    def run(self) -> None:
        if self.scorer is None or self.settings.shortlist == 1:
            self._train()
        else:
            self.train_then_race(self._train, self._choose_policy)

    def _train(self) -> None:
        """Where one batch would leave the endpoint idle, later ones are drawn before its update is made."""
        settings = self.settings
        runs = min(settings.batch, len(self.tasks)) * settings.first_runs(self.scorer is not None)
        pending: deque[_Batch] = deque()
        try:
            for step, (rows, label, checkpoint) in enumerate(self._schedule()):
                window = self.session.window(f"batch {step}")
                while len(pending) * runs * settings.repeats >= window:
                    self._learn(pending.popleft())
                pending.append(self._start(rows, label, checkpoint))
            while pending:
                self._learn(pending.popleft())
        except CapReached:
            for batch in pending:
                with contextlib.suppress(CapReached):
                    self._learn(batch._replace(checkpoint=None))
            raise
        finally:
            if self._llms and self._recent:
                self._policy = dataclasses.replace(self._policy, model=self._best_llm())

    def _schedule(self) -> Iterator[tuple[np.ndarray, str, str | None]]:
        size = self.settings.batch
        for number in range(1, self.settings.passes + 1):
            order = self._rng.permutation(len(self.tasks))
            batches = [order[start : start + size] for start in range(0, len(order), size)]
            for position, rows in enumerate(batches, 1):
                is_due = position == len(batches) or position % -(-len(batches) // _CHECKPOINTS_PER_PASS) == 0
                yield rows, f"pass {number}", f"pass {number}, batch {position}" if is_due else None

    def _start(self, rows: np.ndarray, label: str, checkpoint: str | None) -> _Batch:
        """With a scorer only the first few members run. Being drawn independently, they are a fair sample."""
        bench, cohorts = Bench(self.session, self.grader, self.settings), []
        for row in rows:
            samples = self._policy.controller.sample(self._queries[row], self._rng, self.settings.cohort)
            model = self._try_llm(samples, self.tasks[row]) if self._llms else self._model
            cohorts.append(Cohort(bench, self._policy, self.tasks[row], model, label, samples))
            cohorts[-1].start(self.settings.first_runs(self.scorer is not None))
        if self.scorer is not None:
            return _Batch(cohorts, [cohort.gather for cohort in cohorts], checkpoint)
        return _Batch(cohorts, [self.session.spawn(cohort.draw_until_stop) for cohort in cohorts], checkpoint)

    def _learn(self, batch: _Batch) -> None:
        """One update. A batch that a cap cut short still teaches what it measured."""
        stop: SearchStopped | None = None
        for wait in batch.waits:
            try:
                wait()
            except SearchStopped as error:
                stop = error if stop is None or isinstance(stop, CapReached) else stop
        if cohorts := [cohort for cohort in batch.cohorts if cohort.outcomes]:
            self._recent.extend(statistics.fmean(o.score for o in c.outcomes.values()) for c in cohorts)
            self._used = sum((cohort.usage for cohort in cohorts), self._used)
            credits = self._measured(cohorts) if self.scorer is None else self._estimated(cohorts)
            samples = [sample for members, _ in credits for sample in members]
            coefficients = [value / len(values) / len(credits) for _, values in credits for value in values]
            gradient = cohorts[0].policy.controller.gradient(samples, coefficients, exact=self.settings.exact)
            stepped = copy.copy(self._policy.controller)
            stepped.weights = self._adam.ascend(stepped.weights, gradient)
            self._policy = dataclasses.replace(self._policy, controller=stepped)
        if stop:
            raise stop
        if batch.checkpoint:
            self.checkpoint(batch.checkpoint, self._used.calls)

    def _measured(self, cohorts: list[Cohort]) -> list[tuple[list[Sample], np.ndarray]]:
        credits = []
        for cohort in cohorts:
            rewards = np.array([outcome.reward for outcome in cohort.outcomes.values()])
            members = [cohort.samples[member] for member in cohort.outcomes]
            credits.append((members, rewards if self.settings.absolute else rewards - rewards.mean()))
        return credits

    def _estimated(self, cohorts: list[Cohort]) -> list[tuple[list[Sample], np.ndarray]]:
        """All estimates are made before these outcomes are learned, which keeps the advantages unbiased."""
        described = [self._assess(cohort.samples, cohort.task, cohort.model) for cohort in cohorts]
        credits = []
        for cohort, (blocks, estimates) in zip(cohorts, described, strict=True):
            for member, outcome in cohort.outcomes.items():
                self._surrogate.observe(blocks, member, cohort.task, outcome.score)
            rewards = {member: outcome.reward for member, outcome in cohort.outcomes.items()}
            credits.append(
                (cohort.samples, doubly_robust(estimates, rewards, relative=not self.settings.absolute))
            )
        return credits

    def _assess(self, samples: list[Sample], task: Task, model: str) -> tuple[Blocks, np.ndarray]:
        """Their features, and their estimated rewards."""
        choices = [sample.chosen for sample in samples]
        blocks = self._features(choices, task, samples[0].query, model)
        costs = self._cost_per_call(model) * self._features.calls(choices)
        return blocks, self._surrogate.mean(blocks, task) - costs

    def _try_llm(self, samples: list[Sample], task: Task) -> str:
        """Thompson sampling: an LLM is tried about as often as it may be the best for this query."""
        assessed = [self._assess(samples[:1], task, model) for model in self._llms]
        hopes = [
            self._rng.normal(rewards[0], self._surrogate.spread(blocks)[0]) for blocks, rewards in assessed
        ]
        return self._llms[int(np.argmax(hopes))]

    def _best_llm(self) -> str:
        rng, totals = np.random.default_rng(self.settings.seed), np.zeros(len(self._llms))
        for row in rng.permutation(len(self.tasks))[:_QUERIES_TO_COMPARE_LLMS]:
            samples = self._policy.controller.sample(self._queries[row], rng, 1)
            totals += [self._assess(samples, self.tasks[row], model)[1][0] for model in self._llms]
        return self._llms[int(totals.argmax())]

    def _cost_per_call(self, model: str) -> float:
        calls, dollars = max(self._used.calls, 1), self._used.dollars
        if self._llms:
            # Any LLM's calls are taken to be as long as those so far, and two thirds prompt.
            third = self._used.tokens // 3
            dollars = self.session.budget.caps.one_call(model, 2 * third, third).dollars
        return self.settings.call_weight + self.settings.cost_weight * dollars / calls

    def _choose_policy(self) -> None:
        """Take the best of several samples per query, unless a race shows that one sample does better."""
        settings, costs = self.settings, tuple(map(self._cost_per_call, self._llms))
        shortlist = Shortlist(
            settings.shortlist,
            self._features,
            self._surrogate.weights,
            self._cost_per_call(self._model),
            costs,
        )
        policies = [self._policy, dataclasses.replace(self._policy, shortlist=shortlist)]
        runs = settings.final_runs(len(self.tasks))
        rows = self._rng.permutation(len(self.tasks))[:runs]
        tasks = [self.tasks[row] for row in rows]
        odds = np.zeros((len(policies), len(tasks)))
        for column, (task, query) in enumerate(zip(tasks, self._queries[rows], strict=True)):
            for row, policy in enumerate(policies):
                chosen, model = policy.pick(task, query, self._model)
                odds[row, column] = self._surrogate.mean(self._features([chosen], task, query, model), task)[
                    0
                ]

        def reward(result: Result | None) -> float | None:
            if result is None:
                return None
            cost = settings.cost_weight * result.usage.dollars + settings.call_weight * result.usage.calls
            return max(result.score - cost, 0.0)

        def measure(cells: list[tuple[Policy, Task, int]]) -> Iterator[float | None]:
            jobs = [Job(policy.programs([task], self._model)[0], task, "final") for policy, task, _ in cells]
            return map(reward, self.session.measure(jobs, self.grader))

        prior = Prior(odds.clip(0.02, 0.98), uncertainty=[0.03, 0.03])
        window = self.session.window("last race")
        race = RacedEvaluation(tasks, measure, lambda *_: prior, seed=settings.seed, batch=window)
        race.add(policies)
        try:
            race.run(runs)
        finally:
            # So short a race is noisy, and choosing by its leader alone would be near a coin toss.
            is_vetoed = not race.standings()[1].runs or race.beats(0, 1) >= _VETO_CONFIDENCE
            self._policy = policies[0 if is_vetoed else 1]
