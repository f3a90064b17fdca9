"""Score a stream of any length: on this machine's cores, on a GPU, or on Ray."""

from flowodds.batch.api import score_all
from flowodds.batch.formats import save_ranking
from flowodds.batch.ranking import Ranking
from flowodds.batch.ray_engine import Ray

__all__ = ["Ranking", "Ray", "save_ranking", "score_all"]
