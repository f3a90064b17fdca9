"""The one registry of dialects. To trace another framework, write a `Dialect` and list it here."""

from typing import NamedTuple

from flowodds.tracing.dialects import adas, aflow, clients
from flowodds.tracing.program import Dialect


class Framework(NamedTuple):
    """One whose source is not traced. `converter` is the integration that reads its live objects."""

    title: str
    converter: str = ""


# The first that finds an entry point reads the source.
DIALECTS: tuple[Dialect, ...] = (aflow, adas, clients)

# By the start of an imported name.
FRAMEWORKS = {
    "agents.Agent": Framework("the OpenAI Agents SDK", "openai_agents"),
    "agents.Runner": Framework("the OpenAI Agents SDK", "openai_agents"),
    "crewai": Framework("CrewAI", "crewai"),
    "dspy": Framework("DSPy", "dspy"),
    "langgraph": Framework("LangGraph", "langgraph"),
    "pydantic_ai": Framework("Pydantic AI", "pydantic_ai"),
    "agno": Framework("Agno"),
    "autogen": Framework("AutoGen"),
    "google.adk": Framework("Google's ADK"),
    "haystack": Framework("Haystack"),
    "langchain": Framework("LangChain"),
    "llama_index": Framework("LlamaIndex"),
    "semantic_kernel": Framework("Semantic Kernel"),
    "smolagents": Framework("smolagents"),
}
