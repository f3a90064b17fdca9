"""What is known about an LLM from its name: its ability and its price."""

from flowodds.inference.llms.table import Llm, LlmTable

__all__ = ["Llm", "LlmTable"]
