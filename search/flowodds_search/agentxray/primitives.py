"""The steps that a chain may be built from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowodds.errors import InputError
from flowodds.storage.versions import PRIMITIVES
from flowodds_search.agentxray.chain import Agent, Step, require_tools, tools_of
from flowodds_search.agentxray.tools import FOR_TEXT, TOOLS, Tool
from flowodds_search.files import field, names, read_document

_DEFAULTS = Path(__file__).with_name("primitives.json")


@dataclass(frozen=True)
class Primitives:
    """`tools` None stands for every tool in `toolbox` that suits the recorded outputs."""

    agents: tuple[Agent, ...]
    tools: tuple[str, ...] | None
    toolbox: Mapping[str, Tool]

    @classmethod
    def load(cls, path: str | Path | None = None, *, tools: Mapping[str, Tool] | None = None) -> Primitives:
        """An agent for each role, pattern and model. What the file leaves out keeps its default.

        `tools` are the user's own: functions of (output, task, sandbox) that return a list of findings.
        """
        defaults, place, toolbox = read_document(_DEFAULTS), Path(path or _DEFAULTS), with_own_tools(tools)
        record = read_document(place)
        if not PRIMITIVES.reads(field(record, "version", int, place, 1)):
            raise InputError(f"{place}: format version {record['version']} needs a newer flowodds")
        if unknown := sorted(record.keys() - {"version", "roles", "patterns", "models", "tools"}):
            raise InputError(f'{place}: "{unknown[0]}" is none of "roles", "patterns", "models" and "tools"')
        patterns = field(record, "patterns", dict, place, defaults["patterns"])
        agents = []
        for number, role in enumerate(field(record, "roles", list, place, defaults["roles"]), 1):
            where = f"{place}, role {number}"
            name, profile = field(role, "name", str, where), field(role, "profile", str, where, "")
            require_tools(own := names(role, "tools", where, []), toolbox, where)
            for pattern in patterns:
                instruction = field(patterns, pattern, str, place)
                for model in names(record, "models", place, []) or [None]:
                    agents.append(Agent(name, profile, pattern, instruction, model, own))
        if not agents:
            raise InputError(f"{place}: at least one role and one pattern are needed")
        require_tools(listed := names(record, "tools", place, []), toolbox, place)
        return cls(tuple(dict.fromkeys(agents)), listed if "tools" in record else None, toolbox)

    def tool_steps(self, for_code: bool) -> tuple[str, ...]:
        if self.tools is not None:
            return tuple(dict.fromkeys(self.tools))
        return tuple(name for name in self.toolbox if for_code or name in FOR_TEXT or name not in TOOLS)


class Traits:
    """Describes chains by what they are made of, and above all by how they end."""

    def __init__(self, steps: Sequence[Step], depth: int) -> None:
        traits = dict.fromkeys(trait for step in steps for trait in _traits(step))
        self._columns, self._depth = {trait: column for column, trait in enumerate(traits)}, depth

    def __call__(self, chains: Sequence[Sequence[Step]]) -> list[np.ndarray]:
        present, last = np.zeros((2, len(chains), len(self._columns)))
        length = np.zeros((len(chains), self._depth))
        for row, chain in enumerate(chains):
            agents = [step for step in chain if isinstance(step, Agent)]
            present[row, [self._columns[trait] for step in chain for trait in _traits(step)]] = 1
            last[row, [self._columns[trait] for step in agents[-1:] for trait in _traits(step)]] = 1
            length[row, : len(agents)] = 1
        return [present, last, length]


def with_own_tools(tools: Mapping[str, Tool] | None) -> Mapping[str, Tool]:
    if tools is not None and not (isinstance(tools, Mapping) and all(map(callable, tools.values()))):
        raise InputError("tools must be a dict from names to functions of (output, task, sandbox)")
    return {**TOOLS, **(tools or {})}


def _traits(step: Step) -> list[tuple[str, str | None]]:
    own = (
        [("role", step.role), ("pattern", step.pattern), ("model", step.model)]
        if isinstance(step, Agent)
        else []
    )
    return [*own, *(("tool", name) for name in tools_of(step))]
