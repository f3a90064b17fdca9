"""Monte Carlo tree search over chains, rewarded by similarity to the recorded outputs."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flowodds import Task
from flowodds.racing import Prior
from flowodds_search.agentxray.chain import CODE_FORMAT, Agent, Chain, ChainProgram
from flowodds_search.agentxray.guide import Guide, Steps, known_prefix
from flowodds_search.agentxray.primitives import Primitives
from flowodds_search.agentxray.project import parse_project
from flowodds_search.agentxray.settings import Settings
from flowodds_search.agentxray.similarity import SIMILARITY, recorded_output
from flowodds_search.agentxray.tree import Plan, Tree, TreeNode
from flowodds_search.errors import CapReached
from flowodds_search.graders import Grader, as_grader, whole_task
from flowodds_search.llm.caps import Usage
from flowodds_search.llm.receipts import Result
from flowodds_search.loop import Entrant, Loop, SearchResult, Start, Winner
from flowodds_search.loop.contest import RacedEvaluation
from flowodds_search.loop.result import mean_usage
from flowodds_search.loop.start import StartLike
from flowodds_search.session import Job, Session

_FINALISTS = 3
# Outputs are built on for only so long, or the search would fit one example.
_REUSE_ITERATIONS = 5
# An iteration learns nothing from those beside it, so the default window holds one, and a wide one few.
_WINDOW_PER_ITERATION, _FEWEST_WAVES = 8, 3


def search(
    session: Session,
    tasks: Sequence[Task],
    *,
    held_out: Sequence[Task] = (),
    grader: Grader | Callable[[str, Task], float] | str | None = None,
    scorer: Any = None,
    primitives: Primitives | None = None,
    settings: Settings | None = None,
    start: StartLike = None,
    models: Sequence[str] = (),
) -> SearchResult:
    """Find a `Chain` whose outputs resemble the recorded ones, which are under "output" in each task's data.

    Args:
        grader: in place of the built-in similarity, a grader's name or a function of (output, task).
        scorer: a `Scorer`, to choose expansions and skip rollouts. None runs the loop as published.
        start: the user's workflow or its file. Its prompts become agents, it meets the best chain in a last
            duel, and it is the baseline on `held_out`.
        models: further LLMs at the executor's endpoint, for the agents that name none.
    """
    graded = as_grader(grader or SIMILARITY, [*tasks, *held_out])
    loop = AgentXRay(session, tasks, graded, scorer, settings or Settings(), start, models)
    loop.prepare(primitives or Primitives.load())
    return loop.conduct(held_out)


def _agents_of(start: Start | None) -> list[Agent]:
    steps = start.plain_steps() if start else ()
    return [Agent(node.role or "assistant", node.prompt.strip(), "yours", "", node.model) for node in steps]


class _Iteration(NamedTuple):
    """One under way.

    Attributes:
        path: through the tree, to the new child if there is one.
        guess: the reward that stands in for its own along the path, so that others go elsewhere meanwhile.
        trail: each step's result so far, of which the first `reused` were at hand.
    """

    number: int
    plan: Plan
    path: list[TreeNode]
    guess: float
    row: int
    reused: int
    trail: list[Result]
    wait: Callable[[], bool]


class AgentXRay(Loop):
    method = "agentxray"
    settings: Settings

    def prepare(self, primitives: Primitives) -> None:
        sample = self.tasks[:20]
        for_code = 2 * sum(parse_project(recorded_output(task)) is not None for task in sample) >= len(sample)
        self._format, self._toolbox = CODE_FORMAT if for_code else "", primitives.toolbox
        self._model = self.session.executor.name
        agents = [*primitives.agents, *_agents_of(self.start)]
        agents += [dataclasses.replace(a, model=name) for name in self.models for a in agents if not a.model]
        self._tree = tree = Tree(list(dict.fromkeys(agents)), primitives.tool_steps(for_code), self.settings)
        for agent in agents:
            self.session.budget.caps.require_price(agent.model or self._model)
        if Chain((*tree.agents, *tree.tools)).runs_code:
            self.session.sandbox.require()
        self._executed: dict[Steps, list[float]] = {}
        self._costs: dict[Steps, list[Usage]] = {}
        self._calls = 0
        self._latest: dict[Steps, tuple[int, tuple[Result, ...]]] = {}
        self._rows = itertools.cycle(range(len(self.tasks)))
        self._raced: tuple[Chain, float] | None = None
        self._guide = None
        if self.scorer is not None:
            self._guide = Guide(
                self.scorer,
                tree,
                lambda steps: self._chain(steps).workflow(self._model),
                whole_task(self.tasks[0]),
                self.settings,
                for_similarity=self.grader.name == SIMILARITY.name,
            )

    def best(self) -> tuple[Chain, float] | None:
        if self._raced or not self._executed:
            return self._raced
        if self._guide:
            steps = self._finalists(self._guide)[0]
            return self._chain(steps), float(self._guide.estimate([steps])[0].clip(0, 1)[0])
        node = self._tree.best_path()
        return (chain, node.mean) if (chain := self._chain(node.steps)).steps else self._best_executed()

    def run(self) -> None:
        if self._guide is None or not self.settings.final_runs:
            self._grow()
        else:
            self.train_then_race(self._grow, self._race_finalists)

    def read_winner(self, file: Path, manifest: dict[str, Any]) -> Winner:
        return Chain.read(file, manifest, self._toolbox)

    def standings(self) -> list[Entrant]:
        entrants = []
        for steps, scores in self._executed.items():
            chain, cost = self._chain(steps), mean_usage(self._costs[steps])
            key = chain.workflow(self._model).key
            entrants.append(Entrant(chain.name, statistics.fmean(scores), len(scores), cost, key))
        return entrants

    def longest_run(self) -> int:
        return self.settings.depth

    def finish(self, tasks: Sequence[Task], result: SearchResult) -> None:
        if (alternative := self._best_executed()[0]) not in (result.winner, *result.others.values()):
            result.others["best-executed"] = alternative

    def _grow(self) -> None:
        pending: deque[_Iteration] = deque()
        most = -(-self.settings.iterations // _FEWEST_WAVES)
        try:
            for number in range(self.settings.iterations):
                room = min(self.session.window(f"iteration {number}") // _WINDOW_PER_ITERATION, most)
                while len(pending) >= max(room, 1):
                    self._back_up(pending.popleft())
                if number % (_REUSE_ITERATIONS * max(room, 1)) == 0:
                    self._latest.clear()
                pending.append(self._start(number))
            while pending:
                self._back_up(pending.popleft())
        except CapReached:
            for iteration in pending:
                with contextlib.suppress(CapReached):
                    self._back_up(iteration)
            raise

    def _start(self, number: int) -> _Iteration:
        """A guided search picks up from the latest run of the longest known prefix, on that run's task."""
        descent, guide = self._tree.descend(), self._guide
        plan = guide.plan(descent, list(self._executed), self._latest) if guide else self._tree.plan(descent)
        steps = plan.path[-1].steps + plan.new_steps
        known = known_prefix(steps, self._latest) if guide else ()
        row, reused = self._latest[known] if known else (next(self._rows), ())
        path = [*plan.path, *(self._tree.expand(plan.path[-1], step) for step in plan.new_steps[:1])]
        guess, trail = self._tree.root.mean, list(reused)
        _credit(path, 1, guess)
        execute = functools.partial(self._execute, steps, len(plan.path), row, trail, number)
        return _Iteration(number, plan, path, guess, row, len(reused), trail, self.session.spawn(execute))

    def _execute(self, steps: Steps, new_depth: int, row: int, trail: list[Result], number: int) -> bool:
        """Add each step's result to the trail, until one fails or is good enough. False after an outage."""
        while len(trail) < len(steps):
            chain, result = self._chain(steps[: len(trail) + 1]), Result(0.0, "", None, Usage())
            if chain.steps:
                previous, cost = trail[-1].answer if trail else "", sum(r.usage.dollars for r in trail)
                program = ChainProgram(chain, chain.workflow(self._model), len(chain.steps) - 1, previous)
                job = Job(program, self.tasks[row], f"{number} {len(trail) + 1}", cost)
                (outcome,) = self.session.measure([job], self.grader)
                if outcome is None:
                    return False
                result = outcome
            trail.append(result)
            if result.error is not None or (
                len(trail) < new_depth and result.score > self.settings.good_enough
            ):
                break
        return True

    def _back_up(self, iteration: _Iteration) -> None:
        """After an outage or a stop, the steps that ran are learned from, but the tree gets no reward."""
        path, plan, trail = iteration.path, iteration.plan, iteration.trail
        steps, is_whole = plan.path[-1].steps + plan.new_steps, False
        try:
            is_whole = iteration.wait()
        finally:
            _credit(path, -1, -iteration.guess)
            self._learn(steps, iteration)
            if is_whole:
                depth, last = len(trail), trail[-1]
                if last.error is not None and depth < len(path):
                    path[depth].terminal = True
                gain = plan.expected_gain if last.error is None and depth == len(steps) else 0.0
                _credit(path[: depth + 1], 1, min(max(last.score + gain, 0.0), 1.0))
            if plan.new_steps and not (path[-1].visits or path[-1].children):
                path[-2].children.remove(path[-1])
        self.checkpoint(f"iteration {iteration.number + 1}", self._calls)

    def _learn(self, steps: Steps, iteration: _Iteration) -> None:
        for depth in range(iteration.reused + 1, len(iteration.trail) + 1):
            trail, chain = tuple(iteration.trail[:depth]), self._chain(steps[:depth])
            if all(r.error is None and r.score <= self.settings.good_enough for r in trail):
                self._latest[steps[:depth]] = iteration.row, trail
            if chain.steps:
                self._calls += trail[-1].usage.calls
                self._executed.setdefault(chain.steps, []).append(trail[-1].score)
                self._costs.setdefault(chain.steps, []).append(sum((r.usage for r in trail), Usage()))
                if self._guide:
                    self._guide.observe(chain.steps, self.tasks[iteration.row], trail[-1].score)

    def _chain(self, steps: Steps) -> Chain:
        """Leading tools have nothing to look at, and are dropped."""
        kept = tuple(itertools.dropwhile(lambda step: not isinstance(step, Agent), steps))
        return Chain(kept, self._format, self._toolbox)

    def _best_executed(self) -> tuple[Chain, float]:
        means = {steps: statistics.fmean(scores) for steps, scores in self._executed.items()}
        steps = max(means, key=means.__getitem__)
        return self._chain(steps), means[steps]

    def _finalists(self, guide: Guide) -> list[Steps]:
        """The best by estimate, and the best as measured, which a linear model may underrate."""
        chains = list(self._executed)
        first, *others = (chains[index] for index in np.argsort(-guide.estimate(chains)[0], kind="stable"))
        return list(dict.fromkeys([first, self._best_executed()[0].steps, *others]))[:_FINALISTS]

    def _race_finalists(self) -> None:
        if not (self._guide and self._executed):
            return
        finalists = self._finalists(self._guide)
        means, spreads = self._guide.estimate(finalists)

        def measure(cells: list[tuple[Chain, Task, int]]) -> Iterator[float | None]:
            jobs = [
                Job(chain.programs([task], self._model)[0], task, f"final {repeat}")
                for chain, task, repeat in cells
            ]
            return (result and result.score for result in self.session.measure(jobs, self.grader))

        prior = Prior(means.clip(0.02, 0.98), uncertainty=spreads)
        window, seed = self.session.window("last race"), self.settings.seed
        race = RacedEvaluation(self.tasks, measure, lambda *_: prior, seed=seed, batch=window, repeats=3)
        race.add([self._chain(steps) for steps in finalists])
        try:
            race.run(self.settings.final_runs)
        finally:
            if (index := race.best()) is not None:
                # A race this short can pick a winner, but says little about its level.
                self._raced = race.candidates[index], float(means.clip(0, 1)[index])


def _credit(path: Sequence[TreeNode], visits: int, reward: float) -> None:
    for node in path:
        node.visits += visits
        node.total += reward
