"""Find the best candidate with few evaluations: predictions choose what to measure, measurements pick."""

from flowodds.racing.api import Race, race
from flowodds.racing.comparison import Comparison, compare
from flowodds.racing.predictor import Predictor
from flowodds.racing.prior import Prior
from flowodds.racing.records import CandidateCrash, Estimate, Gate, OutageError, RaceResult, Trial, Verdict

__all__ = [
    "CandidateCrash",
    "Comparison",
    "Estimate",
    "Gate",
    "OutageError",
    "Predictor",
    "Prior",
    "Race",
    "RaceResult",
    "Trial",
    "Verdict",
    "compare",
    "race",
]
