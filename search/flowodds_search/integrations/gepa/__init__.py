"""Race GEPA's candidates instead of validating each in full."""

from flowodds_search.integrations.gepa.candidates import Candidate, Draft, Event, Feedback, chain_of, text_of
from flowodds_search.integrations.gepa.policy import RacingPolicy
from flowodds_search.integrations.gepa.proposer import ScreeningProposer
from flowodds_search.integrations.gepa.reflection import answer_only, reflect_with

__all__ = [
    "Candidate",
    "Draft",
    "Event",
    "Feedback",
    "RacingPolicy",
    "ScreeningProposer",
    "answer_only",
    "chain_of",
    "reflect_with",
    "text_of",
]
