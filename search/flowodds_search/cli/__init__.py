"""The `flowodds search` and `flowodds run` commands."""

from flowodds_search.cli.run_command import run
from flowodds_search.cli.search_commands import search

__all__ = ["run", "search"]
