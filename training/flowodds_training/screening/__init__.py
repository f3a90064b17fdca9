"""Teach the screen from constructed examples, with the recorded runs as examples of what is sound."""

from flowodds_training.screening.familiarity import fit_kinds
from flowodds_training.screening.fitting import fit_screen

__all__ = ["fit_kinds", "fit_screen"]
