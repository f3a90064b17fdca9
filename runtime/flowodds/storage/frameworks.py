"""What identifies the objects of agent frameworks: all that they would run, and nothing of past runs."""

from __future__ import annotations

from typing import Any

# By the package that defines a class: attributes that are random, or that record past calls.
_VOLATILE = {
    "dspy": {"stage", "history", "traces", "train", "callbacks"},
    "langchain_core": {"_repr"},
    "langgraph": {"compiled"},
    "agents": {"_function_approval_identity"},
    "pydantic_ai": {"_entered_count", "_exit_stack", "_entered_model_ids", "_entered_models_by_name"}
    | {"_selected_models", "_concurrency_limiter", "_own_http_client", "_own_client_loop"},
    "crewai": {"id", "security_config", "crew", "agent_executor", "cache_handler", "tools_handler"}
    | {"tools_results", "usage_metrics", "token_usage", "execution_logs", "execution_context", "output"}
    | {"used_tools", "tools_errors", "delegations", "processed_by_agents", "prompt_context", "retry_count"}
    | {"start_time", "end_time", "current_usage_count", "verbose"},
}


def volatile_attributes(cls: type) -> set[str]:
    return {name for base in cls.__mro__ for name in _VOLATILE.get(_package(base), ())}


def framework_contents(value: Any) -> list[Any] | None:
    """The parts that count, or None for an object that counts by its whole state."""
    cls = type(value)
    if _package(cls) == "langgraph" and hasattr(value, "builder"):
        # The rest of a compiled graph is derived from these, or is the memory of past runs.
        return [value.builder, value.config, value.interrupt_before_nodes, value.interrupt_after_nodes]
    if cls.__module__.startswith("langchain_core.messages"):
        return [{**vars(value), "id": None}]  # A message is given a random id.
    if _package(cls) == "pydantic_core" and cls.__name__ in ("SchemaValidator", "SchemaSerializer"):
        return []  # Compiled from a class or a function that is read itself.
    if hasattr(cls, "model_fields") and any(_package(base) == "crewai" for base in cls.__mro__):
        return [cls, _crew_state(value)]
    return None


def declared_fields(cls: type) -> list[Any]:
    """What an LLM is told of a class that it fills in."""
    if (fields := getattr(cls, "__pydantic_fields__", None)) is None:
        return []
    parts = ("annotation", "default", "description", "alias", "metadata", "examples")
    return [cls.__doc__, [(name, [getattr(field, part) for part in parts]) for name, field in fields.items()]]


def _crew_state(value: Any) -> dict[str, Any]:
    """CrewAI's own private attributes are plumbing, but for the texts as they were before a kickoff."""
    cls, private = type(value), value.__pydantic_private__ or {}
    left_out = volatile_attributes(cls).union(
        *(getattr(base, "__private_attributes__", ()) for base in cls.__mro__ if _package(base) == "crewai")
    )
    return {
        name: private.get(f"_original_{name}") or part
        for name, part in {**vars(value), **private}.items()
        if name not in left_out and not name.startswith("checkpoint_")
    }


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]
