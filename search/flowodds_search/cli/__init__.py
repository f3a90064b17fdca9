"""The `flowodds search`, `run` and `deploy` commands."""

from flowodds_search.cli.deploy_command import deploy
from flowodds_search.cli.run_command import run
from flowodds_search.cli.search_commands import search

__all__ = ["deploy", "run", "search"]
