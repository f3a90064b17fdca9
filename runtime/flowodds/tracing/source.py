"""From source text to a trace: parse it, and hand it to the dialect that knows it.

Source that no dialect knows is unreadable, which is not the same as broken. It is only called broken if
it is Python that does not parse, a known dialect without its entry point, or has nothing in it to run.
"""

from __future__ import annotations

import ast
import re
from typing import Any

from flowodds.findings import UNREADABLE
from flowodds.tracing.dialects import DIALECTS, FRAMEWORKS, Framework, adas, aflow, clients
from flowodds.tracing.explore import cut_short, explore
from flowodds.tracing.parsing import FunctionNode, parse
from flowodds.tracing.path import Bound
from flowodds.tracing.program import Dialect, Program
from flowodds.tracing.record import Failure, Hazard, Part, Trace

NO_PROMPTS = ast.Module([], [])
_RUNNABLE = (ast.Call, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Lambda, FunctionNode)
_PYTHON_DEFINITION = re.compile(r"^[ \t]*(async )?def \w+ ?\(", re.MULTILINE)
_NOTEBOOK = re.compile(r"^(![a-z]|%%?[a-z]+\b)", re.MULTILINE)
_OTHER_LANGUAGE = re.compile(
    r"^[ \t]*((const|let|var) [\w{\[]|(export |async |pub |public )*(function|func|fn) \w|export |package \w"
    r"|import [^\n]{1,200} from ['\"]|using [\w.]+;|require ['\"]|#!/.{0,20}sh\b|curl |<[?\w])"
    r"|^(- )?[\w-]+:( [^\n]*)?\n[ \t]*(- )?[\w-]+:|\A\s*[\[{]\s*[\"{]",
    re.MULTILINE,
)
_OTHERWISE = 'describe it as a graph of "nodes" and "edges", or race it, which needs no prediction'


def trace_source(code: str, prompts: str = "", operators: str = "") -> Trace:
    """Broken or unreadable source yields a trace that says so, never an exception."""
    hazards = []
    trees = []
    parts: tuple[tuple[Part, str], ...] = (("code", code), ("prompts", prompts))
    for part, source in parts:
        try:
            tree, newer_line = parse(source) if source else (NO_PROMPTS, None)
        except SyntaxError as error:
            if part == "code" and not has_harness(code) and _is_foreign(code):
                return _unreadable(f"it is not plain Python; {_OTHERWISE}")
            failure = Failure("syntax-error", error.msg, error.lineno, part, certain=True)
            return Trace("unknown", failures=[failure])
        except Bound as bound:
            return _unparsed(code, [cut_short(bound, None)])
        if newer_line is not None:
            hazards.append(
                Hazard("newer-syntax", f"the {part} can only run on Python 3.12 or later", newer_line)
            )
        if tree is None:
            return _unparsed(code, hazards)
        trees.append(tree)
    trace = _trace(Program(code, trees[0], trees[1], operators))
    trace.hazards += hazards
    return trace


def choose_dialect(program: Program) -> tuple[Dialect | None, Any]:
    for dialect in DIALECTS:
        # Such a framework decides which of the program's functions run, and in what order.
        if dialect is clients and (framework := framework_of(program)) and framework.converter:
            continue
        if (entry := dialect.find_entry(program)) is not None:
            return dialect, entry
    return None, None


def _trace(program: Program) -> Trace:
    dialect, entry = choose_dialect(program)
    if dialect is None:
        return _without_entry(program)
    trace = _explore(dialect, program, entry)
    if trace.calls:
        if dialect is clients and (framework := framework_of(program)):
            trace.hazards.append(Hazard("not-followed", f"any call through {framework.title} is left out"))
        return trace
    # A workflow in AFlow's or ADAS's shape may do its asking through a client.
    if dialect is not clients and (entry := clients.find_entry(program)):
        dialect, trace = clients, _explore(clients, program, entry)
    if dialect is clients:
        is_read = bool(trace.calls) or any(failure.certain for failure in trace.failures)
    else:
        is_read = has_harness(program.code)
    stops = (f" (it stopped at line {stop.line}: {stop.message})" for stop in trace.failures if stop.line)
    reason = "no path to an LLM call could be followed" + next(stops, "")
    return trace if is_read else _unreadable(_advice(program, reason))


def _explore(dialect: Dialect, program: Program, entry: Any) -> Trace:
    trace = explore(dialect.NAME, lambda path: dialect.run(path, program, entry))
    if dialect is clients and trace.calls:  # a path that asks nothing, such as a usage message, is no attempt
        trace.llm_calls = (max(trace.llm_calls[0], 1), max(trace.llm_calls[1], 1))
    return trace


def _without_entry(program: Program) -> Trace:
    if _lacks_entry(program):
        message = "there is nothing to run: no forward(self, taskInfo), class with __call__ or call of an LLM"
        return Trace("unknown", failures=[Failure("no-entry-point", message, certain=True)])
    reason = "it is no AFlow or ADAS workflow, and calls no OpenAI, Anthropic or LiteLLM client itself"
    return _unreadable(_advice(program, reason))


def _lacks_entry(program: Program) -> bool:
    """Whether nothing could run it. A function under another name may be meant for another harness."""
    nodes = list(ast.walk(program.tree))
    if not has_harness(program.code):
        return not any(isinstance(node, _RUNNABLE) for node in nodes)
    if any(isinstance(node, FunctionNode) and node.name != "__init__" for node in nodes):
        return False
    if classes := [node for node in nodes if isinstance(node, ast.ClassDef)]:
        return not any(node.bases for node in classes)
    return not (program.imports and any(isinstance(node, ast.Call) for node in nodes))


def _advice(program: Program, reason: str) -> str:
    framework = framework_of(program)
    if framework is None:
        return f"{reason}; {_OTHERWISE}"
    if not framework.converter:
        return f"it uses {framework.title}, which is not traced; {_OTHERWISE}"
    return (
        f"it uses {framework.title}, which is read from live objects and not from source; pass the object to "
        f"flowodds_search.integrations.{framework.converter}.to_workflow, or race it without a prediction"
    )


def framework_of(program: Program) -> Framework | None:
    imports = program.imports
    if "agents" in imports and "agents.Agent(" in program.code:
        imports += ("agents.Agent",)
    matches = (found for start, found in FRAMEWORKS.items() if any(n.startswith(start) for n in imports))
    return next(matches, None)


def has_harness(code: str) -> bool:
    return bool(adas.MARKS.search(code) or aflow.MARKS.search(code))


def _is_foreign(code: str) -> bool:
    return bool(
        _NOTEBOOK.search(code) or (_OTHER_LANGUAGE.search(code) and not _PYTHON_DEFINITION.search(code))
    )


def _unparsed(code: str, hazards: list[Hazard]) -> Trace:
    """Valid source that this Python cannot parse."""
    if has_harness(code):
        return Trace("unknown", hazards=hazards)
    return _unreadable(f"{hazards[-1].message}; {_OTHERWISE}")


def _unreadable(reason: str) -> Trace:
    return Trace("unknown", hazards=[Hazard(UNREADABLE, f"cannot be read: {reason}")])
