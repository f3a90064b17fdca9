"""The multi-view predictor in torch."""

from flowodds_training.network.ensemble import Ensemble, Sizes
from flowodds_training.network.member import Member, WorkflowEncoder

__all__ = ["Ensemble", "Member", "Sizes", "WorkflowEncoder"]
