"""The foundation under every loop: it runs workflows on tasks within the caps, and remembers the results."""

from flowodds_search.session.core import Session
from flowodds_search.session.jobs import Graded, Job, OnModel, Program, Run

__all__ = ["Graded", "Job", "OnModel", "Program", "Run", "Session"]
