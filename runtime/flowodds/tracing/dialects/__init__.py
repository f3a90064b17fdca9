"""The one registry of dialects. To trace another framework, write a `Dialect` and list it here."""

from flowodds.tracing.dialects import adas, aflow
from flowodds.tracing.program import Dialect

# The first that finds an entry point reads the source.
DIALECTS: tuple[Dialect, ...] = (aflow, adas)
