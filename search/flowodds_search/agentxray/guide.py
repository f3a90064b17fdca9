"""The scorer's part in the tree search. It predicts success, so similarity is learned on top of it."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from flowodds import Task, Workflow
from flowodds_search.agentxray.chain import Agent, Step
from flowodds_search.agentxray.primitives import Traits
from flowodds_search.agentxray.settings import Settings
from flowodds_search.agentxray.tree import Plan, Tree, TreeNode
from flowodds_search.loop.surrogate import Blocks, Surrogate, describe

Steps = tuple[Step, ...]
_OPTIMISM = 1.0
_LEADERS = 3
# The similarity that a draft must promise for each call it takes.
_CALL_PENALTY = 0.05
# Similarity varies less between runs than right and wrong do, and the scorer was not trained on it.
_SIMILARITY_VARIANCES = {"odds": 0.02, "embedding": 0.001, "noise": 0.005}


def known_prefix(chain: Steps, known: Collection[Steps]) -> Steps:
    """The longest that has been run before, short of the whole chain."""
    return next((chain[:length] for length in range(len(chain) - 1, 0, -1) if chain[:length] in known), ())


class Guide:
    def __init__(
        self,
        scorer: Any,
        tree: Tree,
        workflow_of: Callable[[Steps], Workflow],
        example: Task,
        settings: Settings,
        for_similarity: bool = False,
    ) -> None:
        self._scorer, self._tree, self._workflow_of, self._settings = scorer, tree, workflow_of, settings
        # Chains are compared on one task, so that the odds differ by chain alone.
        self._example = example
        self._steps: list[Step] = [*tree.agents, *tree.tools]
        self._traits = Traits(self._steps, settings.depth)
        self._random = random.Random(f"guide {settings.seed}")
        self._rows: dict[Steps, Blocks] = {}
        blocks = self._describe([tuple(tree.agents[:1])])
        self._surrogate = (
            Surrogate(blocks, 0, _SIMILARITY_VARIANCES) if for_similarity else Surrogate(blocks, 0.25)
        )

    def observe(self, chain: Steps, task: Task, similarity: float) -> None:
        """Every prefix of a run is a chain with a measured similarity, at no extra cost."""
        self._surrogate.observe(self._describe([chain]), 0, task, similarity)

    def estimate(self, chains: Sequence[Steps]) -> tuple[np.ndarray, np.ndarray]:
        blocks = self._describe(chains)
        return self._surrogate.mean(blocks), self._surrogate.spread(blocks)

    def plan(self, descent: list[TreeNode], executed: Sequence[Steps], known: Collection[Steps]) -> Plan:
        """The most promising of several drafts: ways on from the descent, and edits of the best chains.

        `known` are the prefixes whose outputs are at hand, and so cost nothing to build on.
        """
        means = self.estimate(executed)[0] if executed else np.zeros(0)
        leaders = [executed[index] for index in np.argsort(-means, kind="stable")[:_LEADERS]]
        edits = self._settings.drafts // 2 if leaders else 0
        chains = [self._edit(self._random.choice(leaders)) for _ in range(edits)]
        chains += [self._continue(self._random.choice(descent)) for _ in range(self._settings.drafts - edits)]
        paths = {chain: path for chain in chains if (path := self._branching_point(chain))}
        if not paths:
            return self._tree.plan(descent)
        drafts = list(paths)
        estimates, spreads = self.estimate(drafts)
        hopes = estimates + _OPTIMISM * spreads
        calls = [sum(isinstance(step, Agent) for step in d[len(known_prefix(d, known)) :]) for d in drafts]
        index = int((hopes - _CALL_PENALTY * np.array(calls)).argmax())
        draft, path = drafts[index], paths[drafts[index]]
        child, rollout = draft[: len(path)], draft[len(path) :]
        if hopes[index] > means.max(initial=-1.0):
            return Plan(path, (child[-1], *rollout))
        return Plan(path, child[-1:], float(estimates[index] - self.estimate([child])[0][0]))

    def _continue(self, node: TreeNode) -> Steps:
        room = max(self._settings.depth - len(node.steps) - 1, 0)
        return (
            *node.steps,
            self._random.choice(self._steps),
            *self._tree.rollout(self._random.randint(0, room)),
        )

    def _edit(self, chain: Steps) -> Steps:
        """Insert, replace or delete one step."""
        position, step = self._random.randrange(len(chain) + 1), self._random.choice(self._steps)
        added, removed = self._random.choice([((step,), 0), ((step,), 1), ((), 1)])
        return (*chain[:position], *added, *chain[position + removed :])

    def _branching_point(self, chain: Steps) -> list[TreeNode] | None:
        """The path to the node where the chain leaves the tree, if that node may gain a child."""
        # A tool at the root has nothing to look at.
        if not chain or isinstance(chain[0], str) or len(chain) > self._settings.depth:
            return None
        path = [self._tree.root]
        for step in chain:
            child = next((child for child in path[-1].children if child.steps[-1] == step), None)
            if child is None:
                return path if self._tree.has_room(path[-1]) and not path[-1].terminal else None
            path.append(child)
        return None

    def _describe(self, chains: Sequence[Steps]) -> Blocks:
        if fresh := [chain for chain in dict.fromkeys(chains) if chain not in self._rows]:
            workflows = [self._workflow_of(chain) for chain in fresh]
            blocks = describe(self._scorer, workflows, self._example, *self._traits(fresh))
            self._rows.update((chain, [block[row] for block in blocks]) for row, chain in enumerate(fresh))
        return [np.stack(rows) for rows in zip(*(self._rows[chain] for chain in chains), strict=True)]
