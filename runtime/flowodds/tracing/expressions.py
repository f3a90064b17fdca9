"""The interpreter's expressions."""

from __future__ import annotations

import ast
from ast import Attribute, Call, Constant, List, Name, Starred, Subscript
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from flowodds.tracing import containers, operators
from flowodds.tracing.calling import call, get_attribute, resolve
from flowodds.tracing.path import Crash, Path
from flowodds.tracing.scope import Scope, Signature
from flowodds.tracing.strings import concatenate, roughly, to_text
from flowodds.tracing.values import (
    SCALARS,
    Arguments,
    Function,
    Keywords,
    Object,
    Set,
    Stream,
    Unknown,
    derived,
    describe,
)

YIELDED = "<yielded>"
# These ask their first argument for an item at once.
_CONSUMERS = frozenset(
    {"all", "any", "Counter", "dict", "extend", "join", "list", "max", "min", "next", "set", "sorted", "sum"}
    | {"tuple", "update"}
)
_CONSTANTS = SCALARS - {bytes, complex}


def evaluate(node: Any, scope: Scope, path: Path) -> Any:
    path.steps += 1  # checked at the next statement, turn or call
    kind = type(node)
    if kind is Name:
        name, names = node.id, scope.names
        return names[name] if name in names else scope.look_up(path, name)
    if kind is Constant:
        value = node.value
        return value if type(value) in _CONSTANTS else Unknown()
    if kind is Call:
        return _call(node, scope, path)
    if kind is Attribute:
        return get_attribute(path, evaluate(node.value, scope, path), node.attr)
    if kind is List:
        return _elements(node.elts, scope, path)
    if kind is Subscript:
        value, key = evaluate(node.value, scope, path), node.slice
        key = _slice(key, scope, path) if type(key) is ast.Slice else evaluate(key, scope, path)
        return containers.get_item(path, value, key)
    return _EVALUATORS.get(kind, _unsupported)(node, scope, path)


def to_consume(node: ast.expr, scope: Scope, path: Path) -> Any:
    """Evaluate what is iterated at once, so that a crash among its items is not put off."""
    try:
        return evaluate(node, scope, path)
    except Crash as crash:
        if crash.lazy_site is node:
            crash.lazy_site = None
        raise


def assign(target: Any, value: Any, scope: Scope, path: Path) -> None:
    kind = type(target)
    if kind is Name:
        if scope.shared is None:
            scope.names[target.id] = value
        else:
            scope.assign(target.id, value)
    elif kind is ast.Tuple or kind is List:
        _unpack(target.elts, value, scope, path)
    elif kind is Subscript:
        container = evaluate(target.value, scope, path)
        containers.set_item(path, container, evaluate(target.slice, scope, path), value)
    elif kind is Attribute:
        owner = evaluate(target.value, scope, path)
        if type(owner) is Object:
            owner.attributes[target.attr] = value
            path.guessed |= (
                "__members__" in owner.attributes
            )  # its instances hold copies of a class's members
        elif type(owner) not in (Unknown, Function):
            raise Crash(
                "AttributeError", f"{describe(owner)} cannot be given a .{target.attr}", "no-attribute"
            )


def _unpack(targets: list[ast.expr], value: Any, scope: Scope, path: Path) -> None:
    path.steps += len(targets)
    star = None
    for inner in targets:
        if type(inner) is Starred and star is None:
            star = targets.index(inner)
    items = containers.unpack(path, value, len(targets), star)
    for inner in targets:
        if type(inner) is Name and scope.shared is None:
            scope.names[inner.id] = items.pop(0)
        else:
            assign(inner.value if type(inner) is Starred else inner, items.pop(0), scope, path)


def test(node: ast.expr, scope: Scope, path: Path) -> bool:
    """The truth of an expression. Unlike `evaluate`, it decides each operand of `and` and `or` once."""
    if type(node) is ast.BoolOp:
        stops_on = type(node.op) is ast.Or
        for operand in node.values:
            if test(operand, scope, path) == stops_on:
                return stops_on
        return not stops_on
    value = evaluate(node, scope, path)
    return value if type(value) is bool else operators.truth(path, value, node)


def _unsupported(node: ast.expr, scope: Scope, path: Path) -> Unknown:
    path.guessed = path.opaque = True
    path.warn("not-followed", f"the tracer does not follow {type(node).__name__} expressions")
    return Unknown()


def _elements(nodes: Sequence[ast.expr], scope: Scope, path: Path) -> list[Any]:
    values = []
    for node in nodes:
        # Plain names and strings are most of all elements, and are read here to save a call each.
        if type(node) is Name and (name := node.id) in scope.names:
            path.steps += 1
            values.append(scope.names[name])
        elif type(node) is Constant and type(text := node.value) is str:
            path.steps += 1
            values.append(text)
        elif type(node) is Starred:
            values += containers.items_of(path, to_consume(node.value, scope, path))
        else:
            values.append(evaluate(node, scope, path))
    return values


def _call(node: Call, scope: Scope, path: Path) -> Any:
    function = evaluate(node.func, scope, path)
    try:
        arguments = _elements(node.args, scope, path)
    except Crash as crash:
        if type(function) is Function and function.name in _CONSUMERS and crash.lazy_site is node.args[0]:
            crash.lazy_site = None
        raise
    keywords, spread = {}, None
    for keyword in node.keywords:
        name, value = keyword.arg, evaluate(keyword.value, scope, path)
        if name is not None:
            keywords[name] = value
        elif isinstance(value, dict) and set(map(type, containers.items_of(path, value))) <= {str}:
            keywords.update(value)
        else:
            path.guessed = path.opaque = True
            spread = derived(path, value)
    path.site, path.line, path.spread = node, node.lineno, spread
    return call(path, function, arguments, keywords)


def _dict(node: ast.Dict, scope: Scope, path: Path) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    for place, key in enumerate(node.keys):
        value = node.values[place]
        if key is None:
            containers.call_dict_method(path, result, "update", [evaluate(value, scope, path)])
        else:
            containers.set_item(path, result, evaluate(key, scope, path), evaluate(value, scope, path))
    return result


def _set(path: Path, items: list[Any]) -> Set:
    result = Set()
    for item in items:
        containers.set_item(path, result, item, None)
    return result


def _turns(clauses: Sequence[ast.comprehension], scope: Scope, path: Path) -> Iterator[None]:
    clause = clauses[0]
    values = to_consume(clause.iter, scope, path)
    target, conditions = clause.target, clause.ifs
    for item in containers.iterate(path, resolve(values) if clause.is_async else values):
        path.spend()
        assign(target, item, scope, path)
        for condition in conditions:
            if not test(condition, scope, path):
                break
        else:
            if len(clauses) == 1:
                yield None
            else:
                yield from _turns(clauses[1:], scope, path)


def _comprehension(node: Any, scope: Scope, path: Path) -> list[Any]:
    inner = Scope({}, scope, transparent=True)
    element = node.elt
    return [evaluate(element, inner, path) for _ in _turns(node.generators, inner, path)]


def _generator(node: ast.GeneratorExp, scope: Scope, path: Path) -> Stream:
    inner, items = Scope({}, scope, transparent=True), Stream()
    try:
        for _ in _turns(node.generators, inner, path):
            items.append(evaluate(node.elt, inner, path))
    except Crash as crash:
        crash.sure &= not items  # the consumer may have stopped before this item
        crash.lazy_site = node
        raise
    return path.lazy(items)


def _dict_comprehension(node: ast.DictComp, scope: Scope, path: Path) -> dict[Any, Any]:
    inner = Scope({}, scope, transparent=True)
    result: dict[Any, Any] = {}
    for _ in _turns(node.generators, inner, path):
        containers.set_item(path, result, evaluate(node.key, inner, path), evaluate(node.value, inner, path))
    return result


def _joined(node: ast.JoinedStr, scope: Scope, path: Path) -> Any:
    parts = []
    for part in node.values:
        value = evaluate(part, scope, path)
        parts.append(value if type(value) is str else to_text(path, value))
    return concatenate(path, parts)


def _formatted(node: ast.FormattedValue, scope: Scope, path: Path) -> Any:
    value = evaluate(node.value, scope, path)
    return value if node.format_spec is None and node.conversion < 0 else roughly(to_text(path, value))


def _await(node: ast.Await, scope: Scope, path: Path) -> Any:
    if not path.may_await:
        raise Crash("SyntaxError", "'await' is outside an async function", "syntax-error")
    return resolve(evaluate(node.value, scope, path))


def _yield(node: ast.Yield | ast.YieldFrom, scope: Scope, path: Path) -> None:
    """Generators run to their end at once, and return what they yielded."""
    path.guessed = path.opaque = True
    value = None if node.value is None else evaluate(node.value, scope, path)
    items = containers.items_of(path, value) if isinstance(node, ast.YieldFrom) else [value]
    scope.names.setdefault(YIELDED, Stream()).extend(items)


def _boolean(node: ast.BoolOp, scope: Scope, path: Path) -> Any:
    stops_on = type(node.op) is ast.Or
    for operand in node.values[:-1]:
        value = evaluate(operand, scope, path)
        if operators.truth(path, value, operand) == stops_on:
            return value
    return evaluate(node.values[-1], scope, path)


def _unary(node: ast.UnaryOp, scope: Scope, path: Path) -> Any:
    value = evaluate(node.operand, scope, path)
    if type(node.op) is ast.Not:
        return operators.negate(value)
    if type(node.op) is ast.USub and type(value) in (int, float):
        return -value
    return derived(path, value)


def _compare(node: ast.Compare, scope: Scope, path: Path) -> Any:
    left = evaluate(node.left, scope, path)
    operands = node.comparators
    if len(operands) == 1:
        return operators.compare(path, type(node.ops[0]), left, evaluate(operands[0], scope, path))
    result: Any = True
    for kind, operand in zip(node.ops, operands, strict=True):
        right = evaluate(operand, scope, path)
        link = operators.compare(path, type(kind), left, right)
        if link is False:
            return False
        left, result = right, result if link is True else link
    return result


def _lambda(node: ast.Lambda, scope: Scope, path: Path) -> Function:
    signature = Signature("lambda", node.args, lambda default: evaluate(default, scope, path))
    path.namespaces.append(scope.names)

    def invoke(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
        return evaluate(node.body, Scope(signature.bind(path, arguments, keywords), scope), path)

    return Function("lambda", invoke)


def _named(node: ast.NamedExpr, scope: Scope, path: Path) -> Any:
    value = evaluate(node.value, scope, path)
    while scope.transparent and scope.outer is not None:
        scope = scope.outer
    scope.assign(node.target.id, value)
    return value


def _slice(node: ast.Slice, scope: Scope, path: Path) -> slice:
    ends = (node.lower, node.upper, node.step)
    return slice(*[None if end is None else evaluate(end, scope, path) for end in ends])


_EVALUATORS: dict[type, Callable[[Any, Scope, Path], Any]] = {
    ast.Await: _await,
    ast.BinOp: lambda n, s, p: operators.binary(
        p, type(n.op), evaluate(n.left, s, p), evaluate(n.right, s, p)
    ),
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.Dict: _dict,
    ast.DictComp: _dict_comprehension,
    ast.FormattedValue: _formatted,
    ast.GeneratorExp: _generator,
    ast.IfExp: lambda n, s, p: evaluate(n.body if test(n.test, s, p) else n.orelse, s, p),
    ast.JoinedStr: _joined,
    ast.Lambda: _lambda,
    ast.ListComp: _comprehension,
    ast.NamedExpr: _named,
    ast.Set: lambda n, s, p: _set(p, _elements(n.elts, s, p)),
    ast.SetComp: lambda n, s, p: _set(p, _comprehension(n, s, p)),
    ast.Slice: lambda n, s, p: Unknown(),
    ast.Tuple: lambda n, s, p: tuple(_elements(n.elts, s, p)),
    ast.UnaryOp: _unary,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
