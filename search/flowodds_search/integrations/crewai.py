"""A CrewAI crew as a workflow."""

from __future__ import annotations

from typing import Any

from flowodds import Workflow
from flowodds.errors import InputError
from flowodds_search.integrations.conversion import Original, converted, warn_of_unread
from flowodds_search.integrations.hosts import import_host
from flowodds_search.integrations.teams import agent_node, unused_id

# Attributes that add LLM calls or prompt text which no node shows.
_UNREAD_OF_CREW = ("planning", "memory", "knowledge_sources", "skills", "before_kickoff_callbacks")
_UNREAD_OF_AGENT = (
    *("planning", "planning_config", "reasoning", "knowledge_sources", "skills", "mcps", "apps"),
    *("guardrail", "system_template", "prompt_template"),
)
_UNREAD_OF_TASK = ("condition", "guardrail", "guardrails", "human_input")


def to_workflow(crew: Any, *, id: str | None = None, model: str | None = None) -> Workflow:
    """A node for each task of a `Crew`, with an edge from each task in its context. Nothing is run.

    In a hierarchical crew a task is the manager, the agents it may delegate to, and the manager again.
    What could not be read is listed in `extra["unread"]`, and raised as an `UnreadWarning`.

    Args:
        model: the LLM of agents whose own has no name.
    """
    crewai = import_host("crewai", "crewai")
    if not isinstance(crew, crewai.Crew):
        raise InputError(f"expected a crewai.Crew, not {type(crew).__name__}; for a @CrewBase, call .crew()")
    if not crew.tasks:
        raise InputError("the crew has no tasks")
    plan = _Plan(crew, hierarchical=crew.process == crewai.Process.hierarchical)
    return warn_of_unread(
        converted("CrewAI", plan.nodes, plan.edges, plan.unread, id=id, model=model, original=Original(crew))
    )


class _Plan:
    def __init__(self, crew: Any, *, hierarchical: bool) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.edges: list[tuple[str, str]] = []
        self.unread: list[str] = []
        self._crew, self._ids = crew, set[str]()
        self._note(crew, _UNREAD_OF_CREW, "the crew")
        outputs: dict[int, str] = {}
        for position, task in enumerate(crew.tasks):
            name = task.name or f"task {position + 1}"
            self._note(task, _UNREAD_OF_TASK, name)
            first, last = self._manage(task, name) if hierarchical else self._assign(task, name)
            for earlier in _context(task, crew.tasks[:position]):
                if id(earlier) in outputs:
                    self.edges.append((outputs[id(earlier)], first))
                else:
                    self.unread.append(
                        f"a task in the context of {name} that the crew does not run before it"
                    )
            outputs[id(task)] = last
        read = {source for source, _ in self.edges}
        for output in list(outputs.values())[:-1]:
            if output not in read:
                self.unread.append(f"that no task reads {output} (it is counted as part of the answer)")

    def _assign(self, task: Any, name: str) -> tuple[str, str]:
        if task.agent.allow_delegation and len(self._crew.agents) > 1:
            self.unread.append(f"whether the agent of {name} delegates (it is taken not to)")
        node = self._add(name, self._work(task.agent, task, name))
        return node, node

    def _manage(self, task: Any, name: str) -> tuple[str, str]:
        boss, llm = self._crew.manager_agent, self._crew.manager_llm
        if boss is None:
            manager = _node(_default_manager(self._crew), llm, task, [])
        else:
            manager = _node(_persona(boss), boss.llm, task, [])
        workers = self._crew.agents if task.agent is None or task.agent is boss else [task.agent]
        self.unread.append(
            f"to whom the manager delegates {name}, and how often (each agent is counted once)"
        )
        first = self._add(f"{name}: manager", manager)
        replies = [self._add(f"{name}: {_persona(w)[0]}", self._work(w, task, name)) for w in workers]
        last = self._add(name, manager)
        self.edges += [edge for reply in replies for edge in ((first, reply), (reply, last))]
        return first, last

    def _work(self, agent: Any, task: Any, name: str) -> dict[str, Any]:
        persona, tools = _persona(agent), [tool.name for tool in task.tools or agent.tools or ()]
        self._note(agent, _UNREAD_OF_AGENT, persona[0])
        if tools:
            self.unread.append(f"how often {name} uses its tools (it is counted once)")
        return _node(persona, getattr(agent, "llm", None), task, tools)

    def _add(self, name: str, node: dict[str, Any]) -> str:
        self.nodes.append({"id": unused_id(name, self._ids), **node})
        return self.nodes[-1]["id"]

    def _note(self, part: Any, attributes: tuple[str, ...], name: str) -> None:
        self.unread += [f"the {word} of {name}" for word in attributes if vars(part).get(word)]


def _context(task: Any, earlier: list[Any]) -> list[Any]:
    """Left unset, it is every earlier task, but none for an asynchronous task.

    CrewAI means to pass that the latest synchronous output, and does so only in a replay.
    """
    if isinstance(task.context, list) or task.context is None:
        return task.context or []
    return [] if task.async_execution else earlier


def _as_written(part: Any, name: str) -> str:
    """A kickoff fills its inputs into the text, and keeps the template beside it."""
    return (getattr(part, f"_original_{name}", None) or getattr(part, name)).strip()


def _persona(agent: Any) -> list[str]:
    return [_as_written(agent, name) for name in ("role", "backstory", "goal")]


def _default_manager(crew: Any) -> list[str]:
    wording = import_host("crewai.utilities.i18n", "crewai").I18N(prompt_file=crew.prompt_file)
    return [wording.retrieve("hierarchical_manager_agent", name) for name in ("role", "backstory", "goal")]


def _node(persona: list[str], llm: Any, task: Any, tools: list[str]) -> dict[str, Any]:
    role = "\n".join(persona)
    lines = [_as_written(task, "description"), f"Expected output: {_as_written(task, 'expected_output')}"]
    model = llm if isinstance(llm, str) else getattr(llm, "model", None)
    output = task.output_pydantic or task.output_json or task.response_model
    schemas = [output.model_json_schema()] if output else []
    return agent_node(role, lines, model, getattr(llm, "__dict__", {}), tools, schemas)
