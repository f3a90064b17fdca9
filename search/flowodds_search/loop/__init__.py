"""What the three loops share: splitting tasks, ending cleanly, and measuring the winner on held-out tasks."""

from flowodds_search.loop.base import Loop, require_at_least
from flowodds_search.loop.forecast import HELD_OUT_CAP_SHARE
from flowodds_search.loop.result import Comparison, Entrant, Measured, Point, Runnable, SearchResult, Winner
from flowodds_search.loop.start import Start
from flowodds_search.loop.tasks import identity_of, jobs_for, split_tasks

__all__ = [
    "HELD_OUT_CAP_SHARE",
    "Comparison",
    "Entrant",
    "Loop",
    "Measured",
    "Point",
    "Runnable",
    "SearchResult",
    "Start",
    "Winner",
    "identity_of",
    "jobs_for",
    "require_at_least",
    "split_tasks",
]
