"""Workflow optimizers with the flowodds scorer inside. Each of the subpackages has a `search` function.

from flowodds_search import LLM, Caps, Endpoint, Session, raas
"""

from flowodds_search._moved import keep_old_paths
from flowodds_search.llm.caller import LLM
from flowodds_search.llm.caps import Caps, Price
from flowodds_search.llm.endpoint import Endpoint
from flowodds_search.loop import SearchResult, Start, split_tasks
from flowodds_search.sandbox import Sandbox
from flowodds_search.session import Session
from flowodds_search.winners import load_winner, run_winner

keep_old_paths(__name__)

__all__ = [
    "LLM",
    "Caps",
    "Endpoint",
    "Price",
    "Sandbox",
    "SearchResult",
    "Session",
    "Start",
    "load_winner",
    "run_winner",
    "split_tasks",
]
