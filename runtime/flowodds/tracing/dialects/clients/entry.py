"""Decide where a plain program takes its task. It has no harness, so this is read from its shape.

A driver is code that takes no single task: the module's own statements, `main()`, or a loop over a dataset.
If the drivers only hand examples to one function, that function is the workflow. Otherwise the script is.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from flowodds.tracing.dialects.clients.requests import REQUEST
from flowodds.tracing.dialects.clients.units import Unit, asking, find_units, mentions

THE_TASK = "<task>"
_TASK = re.compile(r"(user_|input_)?(question|problem|task|query|input|q)(_text|_str)?|user_(message|text)")
# Given a literal, these are a notebook's example as well.
_SUBJECT = re.compile(
    r"((sample|example|customer|source|my)_)?"
    r"(text|email|document|article|ticket|review|sentence|passage|transcript|topic)(_text)?"
)
_SETTING = re.compile(
    r"(\w+_)?(client|router|model|llm|system|instructions?|temperature|config|cfg|settings|key|tokens|template)"
    r"(_\w+)?|n|k|(num|n|max)_\w+|args|argv"
)
_MANY = re.compile(r"(question|problem|task|querie|input|example|row|item|sample|prompt)s|dataset|\w*path")
_REFERENCE = re.compile(r"(gold|expected|correct|true)(_answer|_output)?|reference_answer|ground_truth")
_USUAL_NAMES = ("solve", "answer", "run", "predict", "forward", "__call__", "workflow", "pipeline", "main")
_MAX_JUDGED = 400


class Entry(NamedTuple):
    """How to start.

    Attributes:
        function: the one to give the task to. None if the script as a whole is the workflow.
        run_script: whether to run the module as __main__, which gives the function its other arguments.
        mains: the functions without a task that nothing calls, tried when the script asks no LLM.
        rivals: other functions that could have been meant.
        subclass: the last one of the function's class, which gives a general agent its prompt and LLM.
        has_spares: whether it has functions that it never uses, which are there for its caller.
        has_blanks, late_globals: see `blanks`.
    """

    function: Unit | None
    constructor: Unit | None
    run_script: bool
    mains: list[Unit]
    rivals: list[str]
    subclass: ast.ClassDef | None = None
    has_spares: bool = False
    has_blanks: bool = False
    late_globals: frozenset[str] = frozenset()


def is_task(name: str) -> bool:
    return _TASK.fullmatch(name) is not None


def is_setting(name: str) -> bool:
    return _SETTING.fullmatch(name[:80]) is not None and not is_task(name)


def task_parameter(unit: Unit) -> str | None:
    named = [name for name in unit.parameters if is_task(name)]
    return next(iter(named + [name for name in unit.parameters if not is_setting(name)]), None)


def choose_entry(tree: ast.Module) -> Entry:
    """Also replaces the example task in a driver with the name THE_TASK."""
    everything = find_units(tree)
    units = asking(everything)
    # A function that is told the right answer grades the workflow, and is no part of it.
    solving = [unit for unit in units if not any(map(_REFERENCE.fullmatch, unit.parameters))]
    units = solving if any(map(is_task, (name for unit in solving for name in unit.parameters))) else units
    names = {name for unit in units for name in unit.names} | {REQUEST}
    helpers = _used_by([unit for unit in units if task_parameter(unit)])
    drivers = [unit for unit in units if _is_driver(unit, helpers)]
    workers = [unit for unit in units if not _is_driver(unit, helpers)]
    used, driven = _used_by(workers), _used_by(drivers)
    # Two functions may have one name, or call each other.
    roots = [unit for unit in workers if used.isdisjoint(unit.names)] or workers
    function = max(roots, key=lambda unit: _rank(unit, driven), default=None)
    run_script = function is None or not driven.isdisjoint(function.names)
    if function and not run_script and REQUEST in driven and not any(map(is_task, function.parameters)):
        function, run_script = None, True  # a helper that the script does not use
    elif function and run_script:
        several = sum(not driven.isdisjoint(unit.names) for unit in roots) > 1
        if several or _does_more_than_call(drivers, function, names):
            function = None
    if run_script:
        shared = {name for unit in workers for name in set(unit.uses).difference(unit.parameters)}
        _mark_task(drivers, names, shared)
    family = _with_subclasses(tree, function.owner) if function and function.owner else []
    constructors = {unit.owner: unit for unit in everything if unit.name == "__init__"}
    constructor = next((constructors[owner] for owner in reversed(family) if owner in constructors), None)
    mains = [unit for unit in drivers if unit.name and unit.name not in driven]
    rivals = [unit.name for unit in roots if function and unit.name != function.name]
    mentioned = _used_by(everything) | {""}
    has_spares = any(u is not function and u.name not in mentioned and u.name[:2] != "__" for u in everything)
    subclass = family[-1] if family[1:] else None
    return Entry(function, constructor, run_script, mains, rivals, subclass, has_spares)


def _with_subclasses(tree: ast.Module, owner: ast.ClassDef) -> list[ast.ClassDef]:
    """The line of descent from the class to its last descendant."""
    parents: dict[ast.ClassDef, ast.ClassDef] = {}
    known, line = {owner.name: owner}, [owner]
    for node in (node for node in tree.body if isinstance(node, ast.ClassDef) and node is not owner):
        if base := next((known[name] for name in mentions(node.bases) if name in known), None):
            parents[node], known[node.name], line = base, node, [node]
    while line[-1] in parents:
        line.append(parents[line[-1]])
    return line[::-1]


def _used_by(units: Sequence[Unit]) -> set[str]:
    return {name for unit in units for name in set(unit.uses) - unit.names}


def _is_driver(unit: Unit, helpers: set[str]) -> bool:
    if not unit.name:
        return True
    if not helpers.isdisjoint(unit.names):
        return False
    takes = task_parameter(unit)
    if takes is None:
        return unit.owner is None
    return _MANY.fullmatch(takes) is not None and REQUEST not in unit.uses and unit.owner is None


def _rank(unit: Unit, driven: set[str]) -> tuple[bool, bool, bool, bool, int]:
    return (
        not driven.isdisjoint(unit.names),
        not unit.name.startswith(("_", "test_")) or unit.name == "__call__",
        unit.name in _USUAL_NAMES,
        any(map(is_task, unit.parameters)),
        getattr(unit.node, "lineno", 0),
    )


def _does_more_than_call(drivers: Sequence[Unit], function: Unit, names: set[str]) -> bool:
    """Whether the drivers ask an LLM themselves, feed one reply into another call, or draw samples."""
    uses = [name for unit in drivers for name in unit.uses]
    if REQUEST in uses:
        return True
    if not any(map(is_task, function.parameters)) and sum(name in function.names for name in uses) > 1:
        return True
    for unit in drivers:
        replies = set(names)
        judged = (ast.Assign, ast.Call, ast.For, ast.ListComp, ast.GeneratorExp)
        for node in [node for node in unit.nodes() if isinstance(node, judged)][:_MAX_JUDGED]:
            if isinstance(node, ast.Assign):
                if _mentions_any([node.value], replies):
                    replies.update(getattr(part, "id", REQUEST) for part in ast.walk(node.targets[0]))
            elif isinstance(node, ast.Call):
                is_asking = not names.isdisjoint(mentions([node.func]))
                if is_asking and _mentions_any([*node.args, *node.keywords], replies):
                    return True
            elif _repeats(node) and _mentions_any([node], names):
                return True
    return False


def _repeats(loop: ast.AST) -> bool:
    """Whether it is a `for _ in range(...)`, which asks the same thing several times."""
    head = getattr(loop, "generators", [loop])[0]
    if getattr(getattr(head.iter, "func", None), "id", "") != "range":
        return False
    return not _mentions_any([loop], {getattr(head.target, "id", "")})


def _mentions_any(nodes: Sequence[ast.AST], names: set[str]) -> bool:
    return any(not names.isdisjoint(mentions(islice(ast.walk(node), _MAX_JUDGED))) for node in nodes)


def _is_subject(name: str, value: ast.expr) -> bool:
    return isinstance(value, ast.Constant) and bool(value.value and _SUBJECT.fullmatch(name[:80].lower()))


def _mark_task(drivers: Sequence[Unit], names: set[str], shared: set[str]) -> None:
    """`question = "What is 2 + 2?"` and `for question in examples` stand for any task."""
    nodes = [node for unit in drivers for node in unit.nodes()]
    names_a_task = any(is_task(name.lower()) for name in mentions(nodes))
    replies = set(names)
    for node in sorted(nodes, key=lambda node: getattr(node, "lineno", 0)):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            name = getattr(node.targets[0] if isinstance(node, ast.Assign) else node.target, "id", "")
            # A constant named TASK, which functions share, is their instruction.
            is_named = is_task(name.lower()) and not (name == "TASK" and name in shared)
            is_named = is_named and not any(map(is_task, mentions(ast.walk(node.value))))
            is_subject = not names_a_task and name not in shared and _is_subject(name, node.value)
            if _mentions_any([node.value], replies):
                replies.add(name)
            elif is_named or is_subject:
                node.value = ast.Name(THE_TASK, ast.Load())
        elif isinstance(node, ast.For | ast.comprehension):
            is_example = is_task(getattr(node.target, "id", "")) and not _mentions_any([node.iter], replies)
            node.iter = ast.List([ast.Name(THE_TASK, ast.Load())], ast.Load()) if is_example else node.iter
