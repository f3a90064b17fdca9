"""Tell a workflow's file from the helpers, harnesses and scripts that lie beside it."""

from __future__ import annotations

import re

from flowodds.tracing.dialects import adas, aflow, clients
from flowodds.tracing.dialects.clients.entry import Entry, is_task
from flowodds.tracing.explore import explore
from flowodds.tracing.graphs import equivalent_graph
from flowodds.tracing.parsing import parse
from flowodds.tracing.path import Bound
from flowodds.tracing.program import Program
from flowodds.tracing.source import NO_PROMPTS, choose_dialect, framework_of, has_harness

_BUILDS_OPERATOR = re.compile(r"\boperators?\.[A-Z]\w*\(")
_DAMAGED = {
    aflow.NAME: re.compile(r"^class (Workflow|SolveGraph)\b", re.MULTILINE),
    adas.NAME: re.compile(r"^[ \t]*def forward\s*\(\s*self\s*,\s*taskInfo", re.MULTILINE),
    clients.NAME: re.compile(r"\b(completions|responses|messages)\.create\("),
}


def kind_of_source(code: str) -> str | None:
    """The dialect or framework that a file is a workflow of. None for any other Python."""
    try:
        tree = parse(code).tree
    except (SyntaxError, Bound):
        tree = None
    if tree is None:  # a damaged workflow counts, so that checking it reports the damage
        return next((name for name, mark in _DAMAGED.items() if mark.search(code)), None)
    program = Program(code, tree, NO_PROMPTS)
    dialect, entry = choose_dialect(program)
    if dialect is aflow:
        # A library's operators are callable classes too, and its base class of workflows awaits nothing.
        is_usual = entry.name in aflow.USUAL_CLASSES and "await " in code
        return aflow.NAME if is_usual or _BUILDS_OPERATOR.search(code) else None
    if dialect is adas:
        return adas.NAME if entry == "forward" or "LLMAgentBase(" in code else None
    if has_harness(code) or not program.packages.isdisjoint({"flowodds", "flowodds_search", "pytest"}):
        return None
    if dialect is clients:
        return None if _only_forwards(program, entry) else clients.NAME
    if dialect is not None:
        return dialect.NAME
    return framework.title if (framework := framework_of(program)) else None


def _only_forwards(program: Program, entry: Entry) -> bool:
    """Whether it is a wrapper such as `ask(prompt)`, which takes no task and has no wording of its own."""
    if entry.function is None or any(map(is_task, entry.function.parameters)):
        return False
    trace = explore(clients.NAME, lambda path: clients.run(path, program, entry))
    return not any(node.prompt for node in equivalent_graph(trace)[0])
