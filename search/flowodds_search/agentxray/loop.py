"""Monte Carlo tree search over chains, rewarded by similarity to the recorded outputs."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from flowodds import Task
from flowodds.racing import Prior
from flowodds_search.agentxray.chain import CODE_FORMAT, Agent, Chain, ChainProgram
from flowodds_search.agentxray.guide import Guide, Steps, known_prefix
from flowodds_search.agentxray.primitives import Primitives
from flowodds_search.agentxray.project import parse_project
from flowodds_search.agentxray.settings import Settings
from flowodds_search.agentxray.similarity import SIMILARITY, recorded_output
from flowodds_search.agentxray.tree import Tree
from flowodds_search.contest import RacedEvaluation
from flowodds_search.graders import Grader, as_grader
from flowodds_search.llm.caps import Usage
from flowodds_search.llm.receipts import Result
from flowodds_search.loop import Loop, SearchResult
from flowodds_search.session import Job, Session

_FINALISTS = 3
# Outputs are built on for only so long, or the search would fit one example.
_REUSE_ITERATIONS = 5


def search(
    session: Session,
    tasks: Sequence[Task],
    *,
    held_out: Sequence[Task] = (),
    grader: Grader | Callable[[str, Task], float] | str | None = None,
    scorer: Any = None,
    primitives: Primitives | None = None,
    settings: Settings | None = None,
) -> SearchResult:
    """Find a `Chain` whose outputs resemble the recorded ones, which are under "output" in each task's data.

    Args:
        grader: in place of the built-in similarity, a grader's name or a function of (output, task).
        scorer: a `Scorer`, to choose expansions and skip rollouts. None runs the loop as published.
    """
    loop = AgentXRay(
        session, tasks, as_grader(grader or SIMILARITY, [*tasks, *held_out]), scorer, settings or Settings()
    )
    loop.prepare(primitives or Primitives.load())
    return loop.conduct(held_out)


class AgentXRay(Loop):
    method = "agentxray"
    settings: Settings

    def prepare(self, primitives: Primitives) -> None:
        sample = self.tasks[:20]
        for_code = 2 * sum(parse_project(recorded_output(task)) is not None for task in sample) >= len(sample)
        self._format, self._toolbox = CODE_FORMAT if for_code else "", primitives.toolbox
        self._model = self.session.executor.name
        self._tree = tree = Tree(primitives.agents, primitives.tool_steps(for_code), self.settings)
        for agent in primitives.agents:
            self.session.budget.caps.require_price(agent.model or self._model)
        if Chain((*tree.agents, *tree.tools)).runs_code:
            self.session.sandbox.require()
        self._executed: dict[Steps, list[float]] = {}
        self._latest: dict[Steps, tuple[int, tuple[Result, ...]]] = {}
        self._rows = itertools.cycle(range(len(self.tasks)))
        self._raced: tuple[Chain, float] | None = None
        self._guide = None
        if self.scorer is not None:
            self._guide = Guide(
                self.scorer,
                tree,
                lambda steps: self._chain(steps).workflow(self._model),
                self.tasks[0],
                self.settings,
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
        if self._guide is None:
            self._grow()
        else:
            self.train_then_race(self._grow, self._race_finalists)

    def finish(self, tasks: Sequence[Task], result: SearchResult) -> None:
        if (alternative := self._best_executed()[0]) != result.winner:
            result.others["best-executed"] = alternative

    def _grow(self) -> None:
        for iteration in range(self.settings.iterations):
            if iteration % _REUSE_ITERATIONS == 0:
                self._latest.clear()
            self._iterate(iteration)
            self.checkpoint(f"iteration {iteration + 1}")

    def _iterate(self, iteration: int) -> None:
        """An outage ends the iteration with nothing backed up."""
        descent, guide = self._tree.descend(), self._guide
        plan = guide.plan(descent, list(self._executed), self._latest) if guide else self._tree.plan(descent)
        path, steps = plan.path, plan.path[-1].steps + plan.new_steps
        reward, depth = 0.0, 0
        for depth, result in enumerate(self._execute(steps, iteration), 1):
            if result is None:
                return
            reward = result.score
            is_known = depth < len(path)
            if result.error is not None or (is_known and reward > self.settings.good_enough):
                break
        if depth >= len(path):
            path.append(self._tree.expand(path[-1], plan.new_steps[0]))
        if result and result.error is not None:
            if depth < len(path):
                path[depth].terminal = True
        elif depth == len(steps):
            reward = min(max(reward + plan.expected_gain, 0.0), 1.0)
        for node in path[: depth + 1]:
            node.visits += 1
            node.total += reward

    def _execute(self, steps: Steps, iteration: int) -> Iterator[Result | None]:
        """The result after each step. A step runs only when the caller asks for it.

        A guided search picks up from the latest run of the longest known prefix, on that run's task.
        """
        known = known_prefix(steps, self._latest) if self._guide else ()
        row, trail = self._latest[known] if known else (next(self._rows), ())
        yield from trail
        for depth in range(len(trail) + 1, len(steps) + 1):
            result = self._run_step(self._chain(steps[:depth]), row, trail, f"{iteration} {depth}")
            if result is not None:
                trail = (*trail, result)
                if all(r.error is None and r.score <= self.settings.good_enough for r in trail):
                    self._latest[steps[:depth]] = row, trail
            yield result

    def _run_step(self, chain: Chain, row: int, trail: Sequence[Result], sample: str) -> Result | None:
        if not chain.steps:
            return Result(0.0, "", None, Usage())
        previous, cost = trail[-1].answer if trail else "", sum(result.usage.dollars for result in trail)
        program = ChainProgram(chain, chain.workflow(self._model), len(chain.steps) - 1, previous)
        (result,) = self.session.measure([Job(program, self.tasks[row], sample, cost)], self.grader)
        if result is not None:
            self._executed.setdefault(chain.steps, []).append(result.score)
            if self._guide:
                self._guide.observe(chain.steps, self.tasks[row], result.score)
        return result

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
        race = RacedEvaluation(self.tasks, measure, lambda *_: prior, seed=self.settings.seed, repeats=3)
        race.add([self._chain(steps) for steps in finalists])
        try:
            race.run(self.settings.final_runs)
        finally:
            if (index := race.best()) is not None:
                # A race this short can pick a winner, but says little about its level.
                self._raced = race.candidates[index], float(means.clip(0, 1)[index])
