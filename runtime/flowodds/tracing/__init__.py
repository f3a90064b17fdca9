"""Turn workflow source into calls and dataflow without executing it.

One interpreter walks the syntax tree with stand-in replies, once per path through the branches that
depend on a reply. A module in `dialects` supplies each framework's names and entry point.
"""

from flowodds.tracing.graphs import equivalent_graph, trace_graph
from flowodds.tracing.kinds import kind_of_source
from flowodds.tracing.record import Call, Failure, Hazard, Result, Trace
from flowodds.tracing.source import trace_source

__all__ = [
    "Call",
    "Failure",
    "Hazard",
    "Result",
    "Trace",
    "equivalent_graph",
    "kind_of_source",
    "trace_graph",
    "trace_source",
]
