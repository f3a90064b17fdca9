"""Workflow optimizers with the flowodds scorer inside. Each of the subpackages has a `search` function.

from flowodds_search import LLM, Caps, Endpoint, Session, raas
"""

from flowodds_search.llm.caller import LLM
from flowodds_search.llm.caps import Caps, Price
from flowodds_search.llm.endpoint import Endpoint
from flowodds_search.loop import SearchResult, split_tasks
from flowodds_search.sandbox import Sandbox
from flowodds_search.session import Session
from flowodds_search.winners import load_winner, run_winner

__all__ = [
    "LLM",
    "Caps",
    "Endpoint",
    "Price",
    "Sandbox",
    "SearchResult",
    "Session",
    "load_winner",
    "run_winner",
    "split_tasks",
]
