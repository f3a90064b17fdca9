"""The search tree over chain prefixes, with red-black colouring."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flowodds_search.agentxray.chain import Agent, Step
from flowodds_search.agentxray.settings import Settings

_EXPLORATION = 1.4
_AGENT_SHARE = 0.4


@dataclass(eq=False)
class TreeNode:
    steps: tuple[Step, ...] = ()
    visits: int = 0
    total: float = 0.0
    terminal: bool = False
    children: list[TreeNode] = field(default_factory=list)

    @property
    def mean(self) -> float:
        return self.total / self.visits if self.visits else 0.0

    def walk(self) -> Iterator[TreeNode]:
        yield self
        for child in self.children:
            yield from child.walk()


class Plan(NamedTuple):
    """Down `path`, then a new child and its rollout. `expected_gain` replaces a skipped rollout."""

    path: list[TreeNode]
    new_steps: tuple[Step, ...]
    expected_gain: float = 0.0


class Tree:
    def __init__(self, agents: Sequence[Agent], tools: Sequence[str], settings: Settings) -> None:
        self.root = TreeNode()
        self.agents, self.tools, self._settings = agents, tools, settings
        self._random = random.Random(settings.seed)

    def red_nodes(self) -> set[TreeNode]:
        """Those that are promising enough to be searched below, and not widened. Leaves are never red.

        Terminal nodes can gain no child, so they stay out of the quantile.
        """
        settings = self._settings
        if not settings.colouring:
            return set()
        scores = {
            node: node.mean
            * (len(node.steps) + 1)
            / (settings.depth + 1)
            * len(node.children)
            / settings.width
            for node in self.root.walk()
            if not node.terminal
        }
        threshold = sorted(scores.values())[min(int(settings.beta * len(scores)), len(scores) - 1)]
        return {
            node
            for node, score in scores.items()
            if score >= threshold and any(not child.terminal for child in node.children)
        }

    def descend(self) -> list[TreeNode]:
        """The path from the root to a node that is terminal, or that should gain a child."""
        red, path = self.red_nodes(), [self.root]
        while not (node := path[-1]).terminal and (node in red or not self.has_room(node)):
            path.append(max(node.children, key=lambda child: _upper_bound(child, node)))
        return path

    def plan(self, path: list[TreeNode]) -> Plan:
        node = path[-1]
        room = self._settings.depth - len(node.steps) - 1
        return Plan(path, () if node.terminal else (self.next_step(node), *self.rollout(room)))

    def has_room(self, node: TreeNode) -> bool:
        return len(node.children) < min(self._settings.width, len(self.agents) + len(self.tools))

    def next_step(self, node: TreeNode) -> Step:
        """An agent, then a tool, then agents up to their quota, then tools."""
        tried = {child.steps[-1] for child in node.children}
        agents, tools = [a for a in self.agents if a not in tried], [t for t in self.tools if t not in tried]
        is_quota_full = len(self.agents) - len(agents) >= max(1, int(_AGENT_SHARE * self._settings.width))
        wants_tool = len(node.children) == 1 or is_quota_full or not agents
        return self._random.choice(tools) if wants_tool and tools else self._random.choice(agents)

    def rollout(self, length: int) -> tuple[Step, ...]:
        steps: list[Step] = []
        while len(steps) < length:
            agents = sum(isinstance(step, Agent) for step in steps)
            tool_odds = 0.65 if agents >= _AGENT_SHARE * len(steps) else 0.35
            wants_tool = steps and self.tools and self._random.random() < tool_odds
            steps.append(self._random.choice(self.tools) if wants_tool else self._random.choice(self.agents))
        return tuple(steps)

    def expand(self, node: TreeNode, step: Step) -> TreeNode:
        node.children.append(
            TreeNode((*node.steps, step), terminal=len(node.steps) + 1 >= self._settings.depth)
        )
        return node.children[-1]

    def best_path(self) -> TreeNode:
        node = self.root
        while visited := [child for child in node.children if child.visits]:
            node = max(visited, key=lambda child: child.mean)
        return node


def _upper_bound(child: TreeNode, parent: TreeNode) -> float:
    if not child.visits:
        return math.inf
    return child.mean + _EXPLORATION * math.sqrt(2 * math.log(max(parent.visits, 1)) / child.visits)
