"""An agent of the OpenAI Agents SDK as a workflow."""

from __future__ import annotations

from typing import Any

from flowodds import Workflow
from flowodds.errors import InputError
from flowodds_search.integrations.conversion import Original, converted, warn_of_unread
from flowodds_search.integrations.hosts import import_host
from flowodds_search.integrations.references import reachable
from flowodds_search.integrations.teams import Member, Team


def to_workflow(agent: Any, *, id: str | None = None, model: str | None = None) -> Workflow:
    """A node for the agent, and for each that it hands off to or uses as a tool. Nothing is run.

    An agent that uses others as tools has a second node, which reads their replies. What could not be read
    is listed in `extra["unread"]`, and raised as an `UnreadWarning`.

    Args:
        model: the LLM of agents that name none. By default, the SDK's.
    """
    sdk = import_host("agents", "openai-agents")
    if not isinstance(agent, sdk.Agent):
        raise InputError(f"expected an agents.Agent, not {type(agent).__name__}")
    reader = _Reader(sdk)
    team = Team(agent, reader.member)
    if not model and any(node["model"] is None for node in team.nodes):
        model = import_host("agents.models", "openai-agents").get_default_model()
    original = Original([agent, reader.schemas])
    return warn_of_unread(
        converted("OpenAI Agents", team.nodes, team.edges, team.unread, id=id, model=model, original=original)
    )


class _Reader:
    def __init__(self, sdk: Any) -> None:
        self._sdk = sdk
        self.schemas: list[Any] = []

    def member(self, agent: Any) -> Member:
        name = agent.name
        instructions = [] if agent.instructions is None else [agent.instructions]
        member = Member(name, instructions, None, vars(agent.model_settings), schemas=self._schemas(agent))
        if agent.model is not None:
            model = agent.model if isinstance(agent.model, str) else getattr(agent.model, "model", None)
            if isinstance(model, str):
                member.model = model
            else:
                member.model = type(agent.model).__name__
                member.unread.append(f"which LLM is behind the {member.model} of {name}")
        for tool in filter(_may_be_enabled, agent.tools):
            if consulted := self._agents_behind(tool):
                member.consults += consulted
            else:
                member.tools.append(tool.name)
        for handoff in filter(_may_be_enabled, agent.handoffs):
            if targets := self._targets(handoff):
                member.hands_to += targets
            else:
                member.unread.append(f"the agent {handoff.agent_name} that {name} hands off to")
        if agent.prompt is not None:
            member.unread.append(f"the prompt of {name} that is stored with OpenAI")
        if agent.mcp_servers:
            member.unread.append(f"the tools of {name}'s MCP servers")
        if agent.input_guardrails or agent.output_guardrails:
            member.unread.append(f"the guardrails of {name}")
        return member

    def _schemas(self, agent: Any) -> list[Any]:
        output = agent.output_type
        if not isinstance(output, self._sdk.AgentOutputSchemaBase):
            output = self._sdk.AgentOutputSchema(output or str, strict_json_schema=False)
        schemas = [] if output.is_plain_text() else [output.json_schema()]
        self.schemas += schemas
        return schemas

    def _agents_behind(self, tool: Any) -> list[Any]:
        """That of `as_tool`, or those that the tool's own function refers to."""
        if (agent := getattr(tool, "_agent_instance", None)) is not None:
            return [agent]
        invoke = getattr(tool, "on_invoke_tool", None)
        return reachable(getattr(invoke, "_invoke_tool_impl", invoke), self._is_agent)

    def _targets(self, handoff: Any) -> list[Any]:
        if self._is_agent(handoff):
            return [handoff]
        if (reference := getattr(handoff, "_agent_ref", None)) and (agent := reference()) is not None:
            return [agent]
        return reachable(handoff.on_invoke_handoff, self._is_agent)

    def _is_agent(self, value: Any) -> bool:
        return isinstance(value, self._sdk.Agent)


def _may_be_enabled(part: Any) -> bool:
    return getattr(part, "is_enabled", True) is not False
