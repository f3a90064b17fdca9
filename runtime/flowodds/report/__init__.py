"""One self-contained HTML page: no script, and nothing to fetch."""

from flowodds.report.page import render_report

__all__ = ["render_report"]
