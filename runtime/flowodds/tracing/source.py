"""From source text to a trace: parse it, and hand it to the dialect that knows it."""

from __future__ import annotations

import ast

from flowodds.tracing.dialects import DIALECTS
from flowodds.tracing.explore import cut_short, explore
from flowodds.tracing.parsing import parse
from flowodds.tracing.path import Bound
from flowodds.tracing.program import Program
from flowodds.tracing.record import Failure, Hazard, Part, Trace

_NO_PROMPTS = ast.Module([], [])


def trace_source(code: str, prompts: str = "") -> Trace:
    """Trace AFlow or ADAS source. Broken source yields a trace with a failure, never an exception."""
    hazards = []
    trees = []
    parts: tuple[tuple[Part, str], ...] = (("code", code), ("prompts", prompts))
    for part, source in parts:
        try:
            tree, newer_line = parse(source) if source else (_NO_PROMPTS, None)
        except SyntaxError as error:
            failure = Failure("syntax-error", error.msg, error.lineno, part, certain=True)
            return Trace("unknown", failures=[failure])
        except Bound as bound:
            return Trace("unknown", hazards=[cut_short(bound, None)])
        if newer_line is not None:
            hazards.append(
                Hazard("newer-syntax", f"the {part} can only run on Python 3.12 or later", newer_line)
            )
        if tree is None:
            return Trace("unknown", hazards=hazards)
        trees.append(tree)
    program = Program(code, trees[0], trees[1])
    for dialect in DIALECTS:
        if (entry := dialect.find_entry(program)) is not None:
            break
    else:
        message = "there is neither a forward(self, taskInfo) function nor a class with __call__"
        return Trace("unknown", failures=[Failure("no-entry-point", message, certain=True)], hazards=hazards)
    trace = explore(dialect.NAME, lambda path: dialect.run(path, program, entry))
    trace.hazards += hazards
    return trace
