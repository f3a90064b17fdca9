"""One self-contained HTML page: no script, and nothing to fetch."""

from flowodds.cli.report.page import render_report

__all__ = ["render_report"]
