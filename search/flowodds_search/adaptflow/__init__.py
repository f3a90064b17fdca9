"""AdaptFlow: an optimizer LLM writes workflow code per cluster of tasks, and merges the winners."""

from flowodds_search.adaptflow.adaptation import Adapting
from flowodds_search.adaptflow.design import Design
from flowodds_search.adaptflow.loop import search
from flowodds_search.adaptflow.settings import Settings

__all__ = ["Adapting", "Design", "Settings", "search"]
