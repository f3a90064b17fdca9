"""Find the best candidate with few evaluations: predictions choose what to measure, measurements pick."""

from flowodds.racing.api import Race, race
from flowodds.racing.predictor import Predictor
from flowodds.racing.prior import Prior
from flowodds.racing.records import CandidateCrash, Estimate, OutageError, RaceResult, Trial, Verdict

__all__ = [
    "CandidateCrash",
    "Estimate",
    "OutageError",
    "Predictor",
    "Prior",
    "Race",
    "RaceResult",
    "Trial",
    "Verdict",
    "race",
]
