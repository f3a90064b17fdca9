"""Read a DSPy program as a workflow, and screen the drafts of `dspy.GEPA`."""

from flowodds_search.integrations.dspy.program import to_workflow
from flowodds_search.integrations.dspy.proposer import screening_proposer

__all__ = ["screening_proposer", "to_workflow"]
