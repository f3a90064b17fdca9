"""RAAS: a controller learns which operators to run for each query, from advantages within a cohort."""

from flowodds_search.raas.loop import search
from flowodds_search.raas.operators import Operator, State
from flowodds_search.raas.policy import Policy
from flowodds_search.raas.settings import Settings

__all__ = ["Operator", "Policy", "Settings", "State", "search"]
