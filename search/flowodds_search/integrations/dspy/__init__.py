"""Read a DSPy program as a workflow, and race the candidates of `dspy.GEPA`."""

from flowodds_search.integrations.dspy.program import to_workflow
from flowodds_search.integrations.dspy.proposer import answer_only_proposer, screening_proposer
from flowodds_search.integrations.dspy.racing import racing_policy

__all__ = ["answer_only_proposer", "racing_policy", "screening_proposer", "to_workflow"]
