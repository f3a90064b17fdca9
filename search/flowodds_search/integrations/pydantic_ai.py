"""A Pydantic AI agent as a workflow."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flowodds import Workflow
from flowodds.errors import InputError
from flowodds_search.integrations.conversion import Original, converted, warn_of_unread
from flowodds_search.integrations.hosts import import_host
from flowodds_search.integrations.references import reachable
from flowodds_search.integrations.teams import Member, Team


def to_workflow(agent: Any, *, id: str | None = None, model: str | None = None) -> Workflow:
    """A node for the agent, and for each that its tools or output functions refer to. Nothing is run.

    An agent that delegates in a tool has a second node, which reads the replies. What could not be read is
    listed in `extra["unread"]`, and raised as an `UnreadWarning`.

    Args:
        model: the LLM of agents that are given theirs only when they run.
    """
    reader = _Reader(import_host("pydantic_ai", "pydantic-ai"))
    if not reader.is_agent(agent):
        raise InputError(f"expected a pydantic_ai.Agent, not {type(agent).__name__}")
    team = Team(agent, reader.member)
    if not model:
        team.unread += [
            f"the LLM of {node['role']} (pass model=)" for node in team.nodes if not node["model"]
        ]
    original = Original(agent)
    return warn_of_unread(
        converted("Pydantic AI", team.nodes, team.edges, team.unread, id=id, model=model, original=original)
    )


class _Reader:
    """Pydantic AI has no public way to list an agent's instructions, so this reads private attributes."""

    def __init__(self, host: Any) -> None:
        self._host = host

    def is_agent(self, value: Any) -> bool:
        return isinstance(value, self._host.Agent | self._host.agent.WrapperAgent)

    def member(self, agent: Any) -> Member:
        while isinstance(agent, self._host.agent.WrapperAgent):
            agent = agent.wrapped
        instructions = [
            *agent._system_prompts,
            *(runner.function for runner in agent._system_prompt_functions),
            *map(_wording, (*agent._instructions, *agent._cap_instructions)),
        ]
        member = Member(agent.name or "agent", instructions, None, {})
        self._read_model(agent, member)
        for toolset in agent.toolsets:
            toolset.apply(lambda leaf: self._read_toolset(leaf, member))
        member.tools += [
            tool.kind
            for tool in agent._cap_native_tools
            if hasattr(tool, "kind") and tool.kind != "tool_search"  # Every agent has that one.
        ]
        outputs = agent.output_type if isinstance(agent.output_type, list | tuple) else [agent.output_type]
        for output in outputs:
            # ToolOutput and TextOutput wrap a function.
            function = getattr(output, "output", None) or getattr(output, "output_function", output)
            member.hands_to += reachable(function, self.is_agent)
        if definition := agent._output_schema.object_def:
            member.schemas.append(definition.json_schema)
        return member

    def _read_model(self, agent: Any, member: Member) -> None:
        model = agent.model
        if fallbacks := getattr(model, "models", None):
            model = fallbacks[0]
            member.unread.append(f"the fallback models of {member.name}")
        member.model = model if isinstance(model, str | None) else model.model_name
        for settings in (getattr(model, "settings", None), agent.model_settings, agent._cap_model_settings):
            if isinstance(settings, Mapping):
                member.settings = {**member.settings, **settings}

    def _read_toolset(self, toolset: Any, member: Member) -> None:
        if not isinstance(toolset, self._host.FunctionToolset):
            member.unread.append(f"the tools of {member.name}'s {type(toolset).__name__}")
            return
        member.instructions += map(_wording, getattr(toolset, "_instructions", ()))
        for name, tool in toolset.tools.items():
            if consulted := reachable(tool.function, self.is_agent):
                member.consults += consulted
            else:
                member.tools.append(name)


def _wording(instruction: Any) -> Any:
    """The text of a part or a template, or else the text or function that it is."""
    instruction = getattr(instruction, "instruction", instruction)
    texts = (getattr(instruction, name, None) for name in ("content", "_source"))
    return next((text for text in texts if isinstance(text, str)), instruction)
