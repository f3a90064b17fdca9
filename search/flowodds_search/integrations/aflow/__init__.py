"""A drop-in for the evaluation step of AFlow's optimizer, which checks each round and races it."""

from flowodds_search.integrations.aflow.evaluation import RacingEvaluation

__all__ = ["RacingEvaluation"]
