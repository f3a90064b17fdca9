"""AgentXRay: tree search for an editable chain of steps whose outputs resemble those of an opaque system."""

from flowodds_search.agentxray.chain import Agent, Chain
from flowodds_search.agentxray.loop import search
from flowodds_search.agentxray.primitives import Primitives
from flowodds_search.agentxray.settings import Settings
from flowodds_search.agentxray.similarity import similarity

__all__ = ["Agent", "Chain", "Primitives", "Settings", "search", "similarity"]
