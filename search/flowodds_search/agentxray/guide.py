"""The scorer's part in the tree search. It predicts success, so similarity is learned on top of it."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from flowodds import Task, Workflow
from flowodds_search.agentxray.chain import Step
from flowodds_search.agentxray.primitives import Traits
from flowodds_search.agentxray.settings import Settings
from flowodds_search.agentxray.tree import Tree, TreeNode
from flowodds_search.surrogate import Blocks, Surrogate, describe

Steps = tuple[Step, ...]
_OPTIMISM = 1.0


class Plan(NamedTuple):
    """A new child and its rollout. If that is not worth running, `expected_gain` stands in for it."""

    step: Step
    rollout: Steps
    expected_gain: float = 0.0


class Guide:
    def __init__(
        self,
        scorer: Any,
        tree: Tree,
        workflow_of: Callable[[Steps], Workflow],
        example: Task,
        settings: Settings,
    ) -> None:
        self._scorer, self._tree, self._workflow_of, self._settings = scorer, tree, workflow_of, settings
        # Chains are compared on one task, so that the odds differ by chain alone.
        self._example = example
        self._traits = Traits([*tree.agents, *tree.tools], settings.depth)
        self._random = random.Random(f"guide {settings.seed}")
        self._rows: dict[Steps, Blocks] = {}
        self._surrogate = Surrogate(self._describe([tuple(tree.agents[:1])]), trust=0.25)

    def observe(self, chain: Steps, task: Task, similarity: float) -> None:
        """Every prefix of a run is a chain with a measured similarity, at no extra cost."""
        self._surrogate.observe(self._describe([chain]), 0, task, similarity)

    def estimate(self, chains: Sequence[Steps]) -> tuple[np.ndarray, np.ndarray]:
        blocks = self._describe(chains)
        return self._surrogate.mean(blocks), self._surrogate.spread(blocks)

    def plan(self, node: TreeNode, executed: Sequence[Steps]) -> Plan:
        """The most promising of several drafted continuations."""
        agents, tools = self._tree.untried(node)
        # A tool at the root has nothing to look at.
        options: list[Step] = [*agents, *tools] if node.steps or not agents else [*agents]
        room = self._settings.depth - len(node.steps) - 1
        drafts = [
            (*node.steps, self._random.choice(options), *self._tree.rollout(self._random.randint(0, room)))
            for _ in range(self._settings.drafts)
        ]
        means, spreads = self.estimate(drafts)
        hopes = means + _OPTIMISM * spreads
        index = int(hopes.argmax())
        step, *rollout = drafts[index][len(node.steps) :]
        if not executed or hopes[index] > self.estimate(executed)[0].max():
            return Plan(step, tuple(rollout))
        return Plan(step, (), float(means[index] - self.estimate([(*node.steps, step)])[0][0]))

    def _describe(self, chains: Sequence[Steps]) -> Blocks:
        if fresh := [chain for chain in dict.fromkeys(chains) if chain not in self._rows]:
            workflows = [self._workflow_of(chain) for chain in fresh]
            blocks = describe(self._scorer, workflows, self._example, *self._traits(fresh))
            self._rows.update((chain, [block[row] for block in blocks]) for row, chain in enumerate(fresh))
        return [np.stack(rows) for rows in zip(*(self._rows[chain] for chain in chains), strict=True)]
