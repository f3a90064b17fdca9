"""The interpreter's statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from flowodds.tracing import containers, operators
from flowodds.tracing.calling import call, get_attribute
from flowodds.tracing.definitions import define_class, define_function
from flowodds.tracing.expressions import assign, evaluate, test, to_consume
from flowodds.tracing.path import MAX_STEPS, Crash, Path
from flowodds.tracing.scope import Scope
from flowodds.tracing.values import Object, Pending, Unknown, derived

# A loop that replies control is followed this often before it is steered to its exit.
_PATIENCE = 6
_TRY_SUCCEEDS = 0.95
_CATCH_ALL = frozenset({"Exception", "BaseException"})
_PARENTS = {"KeyError": "LookupError", "IndexError": "LookupError", "ZeroDivisionError": "ArithmeticError"}


@dataclass(slots=True)
class Jump:
    kind: str  # "return", "break" or "continue"
    value: Any = None


def run_block(body: Sequence[ast.stmt], scope: Scope, path: Path) -> Jump | None:
    for statement in body:
        path.line = statement.lineno
        path.steps += 1
        if path.steps > MAX_STEPS:
            path.spend()
        if path.unconsumed:
            path.guessed = True
            path.unconsumed.clear()
        if type(statement) is ast.Assign:  # most statements are, and most of those have one plain name
            targets = statement.targets
            first = targets[0]
            if type(first) is ast.Name and len(targets) == 1 and scope.shared is None:
                scope.names[first.id] = evaluate(statement.value, scope, path)
                continue
            value = (to_consume if type(first) is ast.Tuple else evaluate)(statement.value, scope, path)
            for target in targets:
                assign(target, value, scope, path)
        elif type(statement) is ast.Expr:
            evaluate(statement.value, scope, path)
        elif (jump := _RUNNERS.get(type(statement), _unsupported)(statement, scope, path)) is not None:
            return jump
    return None


def _run_body(body: Sequence[ast.stmt], scope: Scope, path: Path) -> Any:
    jump = run_block(body, scope, path)
    return None if jump is None else jump.value


def _unsupported(node: ast.stmt, scope: Scope, path: Path) -> None:
    path.guessed = path.opaque = True
    path.warn("not-followed", f"the tracer does not follow {type(node).__name__} statements")


def _annotated(node: ast.AnnAssign, scope: Scope, path: Path) -> None:
    if node.value is not None:
        assign(node.target, evaluate(node.value, scope, path), scope, path)


def _augmented(node: ast.AugAssign, scope: Scope, path: Path) -> None:
    current, change = evaluate(node.target, scope, path), evaluate(node.value, scope, path)
    if type(current) is list and type(node.op) is ast.Add:
        containers.call_list_method(path, current, "extend", [change])
    else:
        path.guessed |= isinstance(current, list | dict)  # Python changes it in place, under all its names
        assign(node.target, operators.binary(path, type(node.op), current, change), scope, path)


def _return(node: ast.Return, scope: Scope, path: Path) -> Jump:
    value = None if node.value is None else evaluate(node.value, scope, path)
    path.line = node.lineno
    return Jump("return", value)


def _for(node: ast.For | ast.AsyncFor, scope: Scope, path: Path) -> Jump | None:
    values = to_consume(node.iter, scope, path)
    if isinstance(node, ast.AsyncFor) and type(values) is Pending:
        values = values.result()
    # An unknown sequence may be empty, so a defect in the body is not on every path.
    if not isinstance(values, Unknown) or path.decide(node, 0.95, values.sources):
        target, body = node.target, node.body
        for item in containers.iterate(path, values):
            assign(target, item, scope, path)
            jump = run_block(body, scope, path)
            if jump is not None and jump.kind != "continue":
                return None if jump.kind == "break" else jump
    return run_block(node.orelse, scope, path)


def _while(node: ast.While, scope: Scope, path: Path) -> Jump | None:
    was_impatient, undecided_turns = path.impatient, 0
    try:
        while undecided_turns < 3 * _PATIENCE:
            decisions = path.decisions
            if undecided_turns >= _PATIENCE:
                path.guessed, path.impatient = True, not path.impatient
            if not test(node.test, scope, path):
                path.impatient = was_impatient
                return run_block(node.orelse, scope, path)
            jump = run_block(node.body, scope, path)
            if jump is not None and jump.kind != "continue":
                return None if jump.kind == "break" else jump
            undecided_turns += path.decisions > decisions
        return None
    finally:
        path.impatient = was_impatient


def _try(node: ast.Try, scope: Scope, path: Path) -> Jump | None:
    try:
        jump = _guarded(node, scope, path)
    except Crash:
        line = path.line
        if (final := run_block(node.finalbody, scope, path)) is not None:
            return final
        path.line = line
        raise
    return run_block(node.finalbody, scope, path) or jump


def _guarded(node: ast.Try, scope: Scope, path: Path) -> Jump | None:
    handler: ast.ExceptHandler | None
    is_exact = True
    # Any call may raise, so the first handler is a branch of its own.
    if node.handlers and not path.decide(node, _TRY_SUCCEEDS):
        handler = node.handlers[0]
        # In truth another handler may be the one, and the start of the block may have run.
        is_exact = len(node.handlers) == len(node.body) == 1
    else:
        path.guards += bool(node.handlers)
        try:
            jump, handler = run_block(node.body, scope, path), None
        except Crash as crash:
            handler = next((handler for handler in node.handlers if _catches(handler, crash)), None)
            if handler is None:
                raise
            if crash.lazy_site is not None:
                path.guessed = path.opaque = True
            elif crash.sure:
                path.warn("caught-crash", f"{crash.message}, so the except block runs")
                if crash.code.startswith("undefined-"):
                    path.warn(crash.code, f"{crash.message}, so the except block runs")
        finally:
            path.guards -= bool(node.handlers)
        if handler is None:
            return jump or run_block(node.orelse, scope, path)
    if handler.name:
        scope.assign(handler.name, Unknown(odds=0.95))
    try:
        return run_block(handler.body, scope, path)
    except Crash as crash:
        crash.sure &= is_exact or (crash.code == "raises" and len(node.handlers) == 1)
        raise


def _catches(handler: ast.ExceptHandler, crash: Crash) -> bool:
    if handler.type is None:
        return True
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = {getattr(kind, "id", None) or getattr(kind, "attr", "") for kind in kinds}
    if "JSONDecodeError" in names:
        names.add("ValueError")
    return bool(names & {*_CATCH_ALL, crash.exception, _PARENTS.get(crash.exception)})


def _raise(node: ast.Raise, scope: Scope, path: Path) -> None:
    raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    name = getattr(raised, "id", "Exception")
    raise Crash(name, f"{name} is raised", "raises", sure=not path.guards)


def _assert(node: ast.Assert, scope: Scope, path: Path) -> None:
    value = evaluate(node.test, scope, path)
    if not isinstance(value, Unknown) and not value:
        raise Crash("AssertionError", "an assertion fails", "raises")


def _with(node: ast.With | ast.AsyncWith, scope: Scope, path: Path) -> Jump | None:
    path.guessed = path.opaque = True  # a context manager may swallow exceptions
    for item in node.items:
        value = evaluate(item.context_expr, scope, path)
        if item.optional_vars is not None:
            # Nearly every context manager gives itself.
            is_known = type(value) is Object and value.open
            assign(item.optional_vars, value if is_known else derived(path, value), scope, path)
    return run_block(node.body, scope, path)


def _match(node: ast.Match, scope: Scope, path: Path) -> Jump | None:
    subject = derived(path, evaluate(node.subject, scope, path))
    for case in node.cases:
        path.spend()
        catches_all = type(case.pattern) is ast.MatchAs and case.pattern.pattern is None and not case.guard
        if catches_all or path.decide(case, 0.5, subject.sources):
            for pattern in ast.walk(case.pattern):
                path.spend()
                if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                    scope.assign(name, subject)
            return run_block(case.body, scope, path)
    return None


def _import(node: ast.Import, scope: Scope, path: Path) -> None:
    for alias in node.names:
        path.spend()
        name = alias.name if alias.asname else alias.name.partition(".")[0]
        scope.assign(alias.asname or name, scope.importer(path, name))


def _import_from(node: ast.ImportFrom, scope: Scope, path: Path) -> None:
    module = scope.importer(path, node.module or "")
    for alias in node.names:
        path.spend()
        if alias.name == "*":
            path.allocate(len(module.attributes))
            scope.names.update(module.attributes)
            scope.open |= module.open
        elif alias.name in module.attributes or module.missing or not module.open:
            scope.assign(alias.asname or alias.name, get_attribute(path, module, alias.name))
        else:
            scope.assign(alias.asname or alias.name, scope.importer(path, f"{module.name}.{alias.name}"))


def _share(node: ast.Global | ast.Nonlocal, scope: Scope, path: Path) -> None:
    for name in node.names:
        path.allocate(len(node.names))
        scope.share(name, with_module=isinstance(node, ast.Global))


def _delete(node: ast.Delete, scope: Scope, path: Path) -> None:
    path.guessed = True
    for target in node.targets:
        if isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Slice):
            remove = get_attribute(path, evaluate(target.value, scope, path), "pop")
            call(path, remove, [evaluate(target.slice, scope, path)], {})


_RUNNERS: dict[type, Callable[[Any, Scope, Path], Jump | None]] = {
    ast.AnnAssign: _annotated,
    ast.Assert: _assert,
    ast.AsyncFor: _for,
    ast.AsyncFunctionDef: lambda n, s, p: define_function(n, s, p, _run_body),
    ast.AsyncWith: _with,
    ast.AugAssign: _augmented,
    ast.Break: lambda n, s, p: Jump("break"),
    ast.ClassDef: lambda n, s, p: define_class(n, s, p, _run_body),
    ast.Continue: lambda n, s, p: Jump("continue"),
    ast.Delete: _delete,
    ast.For: _for,
    ast.FunctionDef: lambda n, s, p: define_function(n, s, p, _run_body),
    ast.Global: _share,
    ast.If: lambda n, s, p: run_block(n.body if test(n.test, s, p) else n.orelse, s, p),
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.Match: _match,
    ast.Nonlocal: _share,
    ast.Pass: lambda n, s, p: None,
    ast.Raise: _raise,
    ast.Return: _return,
    ast.Try: _try,
    ast.While: _while,
    ast.With: _with,
}
