"""Self-contained HTML pages: no script, and nothing to fetch."""

from flowodds.report.measured import render_report, write_report
from flowodds.report.predicted import render_ranking

__all__ = ["render_ranking", "render_report", "write_report"]
