"""Writes a search's winner as one module with `solve(task)`."""

from flowodds_search.deploy.writing import Deployed, deploy

__all__ = ["Deployed", "deploy"]
