"""Agents that consult and hand over to one another, as nodes and edges."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from flowodds.errors import LimitError
from flowodds.limits import MAX_NODES
from flowodds_search.integrations.references import is_prose, reachable

# Only these are copied into a node, since headers and request bodies may hold a key.
_SETTINGS = ("temperature", "top_p", "max_tokens", "seed", "frequency_penalty", "presence_penalty")


@dataclass
class Member:
    """One agent, as its framework's converter read it.

    Attributes:
        instructions: texts, and functions that would compute one.
        schemas: JSON schemas of its structured output.
        consults: agents whose reply comes back to this one.
        hands_to: agents that may take over, and answer in its place.
    """

    name: str
    instructions: list[Any]
    model: str | None
    settings: Mapping[str, Any]
    tools: list[str] = field(default_factory=list)
    schemas: list[Mapping[str, Any]] = field(default_factory=list)
    consults: list[Any] = field(default_factory=list)
    hands_to: list[Any] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)


class Team:
    """A node for each agent reached from `first`, and a second for one that reads others' replies."""

    def __init__(self, first: Any, read: Callable[[Any], Member]) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.edges: list[tuple[str, str]] = []
        self.unread: list[str] = []
        self._read = read
        self._ids: set[str] = set()
        # For each agent: its first node, and once it is read through, the nodes that may end its turn.
        self._entries: dict[int, str] = {}
        self._exits: dict[int, list[str]] = {}
        self._add(first)

    def _add(self, agent: Any) -> None:
        member = self._read(agent)
        self.unread += member.unread
        node = self._node(member)
        self._entries[id(agent)] = last = self._append(node)
        if member.tools or member.consults:
            self.unread.append(f"how often {member.name} uses its tools (each is counted once)")
        if replies := self._pass_on(last, member.consults):
            last = self._append(node)
            self.edges += [(reply, last) for reply in replies]
        if member.hands_to:
            self.unread.append(f"which handoff {member.name} takes (all are counted)")
        self._exits[id(agent)] = self._pass_on(last, member.hands_to) or [last]

    def _pass_on(self, source: str, agents: Iterable[Any]) -> list[str]:
        exits = []
        for agent in agents:
            if id(agent) not in self._entries:
                self._add(agent)
            if id(agent) in self._exits:
                self.edges.append((source, self._entries[id(agent)]))
                exits += self._exits[id(agent)]
            else:
                # An edge back would make the agent that answers look like one that only feeds another.
                self.unread.append(f"the way back from {source} to {self._entries[id(agent)]}")
        return list(dict.fromkeys(exits))

    def _node(self, member: Member) -> dict[str, Any]:
        lines = []
        for part in member.instructions:
            if isinstance(part, str):
                lines.append(part)
            else:
                lines += [text.strip() for text in reachable(part, is_prose)]
                self.unread.append(
                    f"the exact instructions of {member.name} (the strings in their function stand in)"
                )
        return agent_node(member.name, lines, member.model, member.settings, member.tools, member.schemas)

    def _append(self, node: dict[str, Any]) -> str:
        if len(self.nodes) >= MAX_NODES:
            raise LimitError(f"the agents make over {MAX_NODES:,} calls, the limit of nodes")
        self.nodes.append({"id": unused_id(node["role"], self._ids), **node})
        return self.nodes[-1]["id"]


def agent_node(
    role: str,
    lines: Iterable[str],
    model: str | None,
    settings: Mapping[str, Any],
    tools: Iterable[str],
    schemas: Iterable[Mapping[str, Any]],
) -> dict[str, Any]:
    """A node without its id. The descriptions of output fields reach the LLM, so they join the prompt."""
    fields = {name: part for schema in schemas for name, part in schema.get("properties", {}).items()}
    described = [f"{name}: {part['description']}" for name, part in fields.items() if "description" in part]
    numbers = {name: settings[name] for name in _SETTINGS if isinstance(settings.get(name), int | float)}
    return {
        "prompt": "\n".join(filter(None, [*lines, *described])),
        "role": role,
        "model": model,
        "tools": list(dict.fromkeys(tools)),
        **({"outputs": list(fields)} if fields else {}),
        **({"settings": numbers} if numbers else {}),
    }


def unused_id(name: str, taken: set[str]) -> str:
    """`name`, or `name#2` and so on. The result is added to `taken`."""
    chosen, number = name, 1
    while chosen in taken:
        number += 1
        chosen = f"{name}#{number}"
    taken.add(chosen)
    return chosen
