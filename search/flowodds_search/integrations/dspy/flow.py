"""Find which predictor feeds which by reading `forward`. Nothing in the program is called."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from flowodds.errors import LimitError
from flowodds.limits import MAX_NODES

_MOST_PASSES = 32
_MOST_DEPTH = 16
_MOST_STEPS = 200_000
_UNKNOWN = object()
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)


class Value(NamedTuple):
    """The calls whose outputs a value may hold, and the program's own object if it is one."""

    calls: frozenset[int] = frozenset()
    known: Any = _UNKNOWN


Scope = dict[str, Value]


def _joined(*values: Value) -> Value:
    return Value(frozenset().union(*(value.calls for value in values)))


class Flow:
    """`calls` holds each call's predictor, in order, and `edges` pairs of their positions."""

    def __init__(self, dspy: Any) -> None:
        self._dspy = dspy
        self.calls: list[Any] = []
        self.idle: list[Any] = []
        self.edges: list[tuple[int, int]] = []
        self.unread: list[str] = []
        # The name of each function being read, and what it returns.
        self._frames: list[tuple[str, list[Value]]] = []
        self._steps = 0

    def call_module(
        self, module: Any, given: Value, arguments: Sequence[Value] = (), keywords: Scope | None = None
    ) -> Value:
        if isinstance(module, self._dspy.Predict):
            if len(self.calls) >= MAX_NODES:
                raise LimitError(f"the program makes over {MAX_NODES:,} calls, the limit of nodes")
            self.edges += [(source, len(self.calls)) for source in sorted(given.calls)]
            self.calls.append(module)
            return Value(frozenset([len(self.calls) - 1]))
        name = type(module).__name__
        forward = getattr(type(module), "forward", None) or getattr(type(module), "aforward", None)
        if len(self._frames) >= _MOST_DEPTH:
            self.unread.append(f"calls nested below {name}")
            return given
        if _is_builtin(forward):
            if not isinstance(module, self._dspy.ChainOfThought):
                self.unread.append(f"how often {name} calls its predictors (each is counted once)")
        elif result := self._call_function(forward, given, (Value(known=module), *arguments), keywords or {}):
            return result
        else:
            self.unread.append(f"the source of {name}.forward (its parts are chained in the order declared)")
        self._frames.append((name, []))
        for part in self._parts(vars(module)):
            given = self.call_module(part, given)
        self._frames.pop()
        return given

    def _parts(self, holder: Any) -> list[Any]:
        items = holder.values() if isinstance(holder, dict) else holder
        parts = []
        for item in items:
            if isinstance(item, self._dspy.Module):
                parts.append(item)
            elif isinstance(item, list | tuple | dict):
                inner = item.values() if isinstance(item, dict) else item
                parts += [part for part in inner if isinstance(part, self._dspy.Module)]
        return parts

    def _call_function(
        self, function: Any, given: Value, arguments: tuple[Value, ...], keywords: dict[str, Value]
    ) -> Value | None:
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        except (OSError, TypeError, SyntaxError):
            return None
        if not isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef):
            return None
        # A parameter that is not matched may have come through * or **, so it may hold any input.
        scope = {node.arg: given for node in ast.walk(tree.args) if isinstance(node, ast.arg)}
        scope.update(
            zip((arg.arg for arg in (*tree.args.posonlyargs, *tree.args.args)), arguments, strict=False)
        )
        scope.update(keywords)
        self._frames.append((".".join(function.__qualname__.split(".")[-2:]), []))
        self._run(tree.body, scope)
        return _joined(*self._frames.pop()[1])

    def _run(self, statements: list[ast.stmt], scope: Scope) -> None:
        for node in statements:
            match node:
                case ast.Return(value=ast.expr() as value):
                    self._frames[-1][1].append(self._read(value, scope))
                case ast.Assign(targets=targets, value=value):
                    result = self._read(value, scope)
                    for target in targets:
                        self._bind(target, result, scope)
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    self._bind(target, self._read(value, scope), scope)
                case ast.AugAssign(target=target, value=value):
                    self._taint(target, self._read(value, scope), scope)
                case ast.For() | ast.AsyncFor():
                    self._loop(node.target, node.iter, partial(self._run, node.body), scope)
                    self._run(node.orelse, scope)
                case ast.While():
                    before = len(self.calls)
                    self._read(node.test, scope)
                    self._run(node.body + node.orelse, scope)
                    self._note(before, "how often a loop repeats", "it is counted once")
                case ast.If():
                    test = self._read(node.test, scope).known
                    if isinstance(test, bool):
                        self._skip(partial(self._run, node.orelse if test else node.body, dict(scope)))
                        self._run(node.body if test else node.orelse, scope)
                    else:
                        self._branch([node.body, node.orelse], scope)
                case ast.Match():
                    self._read(node.subject, scope)
                    self._branch([*(case.body for case in node.cases), []], scope)
                case ast.Try():
                    self._run(node.body + node.orelse, scope)
                    self._branch([*(handler.body for handler in node.handlers), []], scope)
                    self._run(node.finalbody, scope)
                case ast.With() | ast.AsyncWith():
                    if any("lm=" in ast.unparse(item) for item in node.items):
                        self.unread.append(f"the model that {self._frames[-1][0]} sets with dspy.context")
                    self._run(node.body, scope)
                case ast.Expr() | ast.Assert():
                    self._read(node, scope)

    def _branch(self, bodies: list[list[ast.stmt]], scope: Scope) -> None:
        before, outcomes = len(self.calls), [dict(scope) for _ in bodies]
        for body, outcome in zip(bodies, outcomes, strict=True):
            self._run(body, outcome)
        for name in {name for outcome in outcomes for name in outcome}:
            values = [outcome[name] for outcome in outcomes if name in outcome]
            scope[name] = values[0] if all(value is values[0] for value in values) else _joined(*values)
        self._note(before, "which branch is taken", "all are counted")

    def _loop(self, target: ast.expr, source: ast.expr, body: Callable[[Scope], None], scope: Scope) -> None:
        before, items = len(self.calls), self._read(source, scope)
        countable = isinstance(items.known, list | tuple | dict | range) and len(items.known) <= _MOST_PASSES
        for item in items.known if countable else [_UNKNOWN]:
            self._bind(target, Value(items.calls, item), scope)
            body(scope)
        if countable and not items.known:
            self._skip(partial(body, dict(scope)))
        if not countable:
            self._note(before, "how often a loop repeats", "it is counted once")

    def _skip(self, code: Callable[[], None]) -> None:
        """Read code that the program's settings turn off, only to learn which predictors are idle."""
        records: list[list[Any]] = [self.calls, self.edges, self.unread, self._frames[-1][1]]
        lengths = [len(record) for record in records]
        code()
        self.idle += self.calls[lengths[0] :]
        for record, length in zip(records, lengths, strict=True):
            del record[length:]

    def _note(self, calls_before: int, what: str, instead: str) -> None:
        if len(self.calls) > calls_before:
            self.unread.append(f"{what} in {self._frames[-1][0]} ({instead})")

    def _bind(self, target: ast.expr, value: Value, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            matched = isinstance(value.known, tuple) and len(value.known) == len(target.elts)
            for place, part in enumerate(target.elts):
                self._bind(part, Value(value.calls, value.known[place] if matched else _UNKNOWN), scope)
        else:
            self._taint(target, value, scope)

    def _taint(self, target: ast.expr, value: Value, scope: Scope) -> None:
        """What is put into part of a variable is in the variable."""
        while isinstance(target, ast.Attribute | ast.Subscript | ast.Starred):
            target = target.value
        if isinstance(target, ast.Name) and target.id in scope:
            held = scope[target.id]
            if not isinstance(held.known, self._dspy.Module):
                scope[target.id] = _joined(held, value)

    def _read(self, node: ast.AST, scope: Scope) -> Value:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise LimitError(f"reading the program takes over {_MOST_STEPS:,} steps")
        match node:
            case ast.Constant():
                return Value(known=node.value)
            case ast.Name():
                return scope.get(node.id, Value())
            case ast.NamedExpr():
                self._bind(node.target, value := self._read(node.value, scope), scope)
                return value
            case ast.Attribute():
                return _attribute(self._read(node.value, scope), node.attr)
            case ast.Subscript():
                holder, key = self._read(node.value, scope), self._read(node.slice, scope)
                return Value(holder.calls | key.calls, _item(holder.known, key.known))
            case ast.Call():
                return self._call(node, scope)
            case ast.Lambda():
                return Value()
        if isinstance(node, _COMPREHENSIONS):
            parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
            return self._comprehend(node.generators, parts, dict(scope))
        return _joined(*(self._read(child, scope) for child in ast.iter_child_nodes(node)))

    def _comprehend(self, loops: list[ast.comprehension], parts: list[ast.expr], scope: Scope) -> Value:
        if not loops:
            return _joined(*(self._read(part, scope) for part in parts))
        found: list[Value] = []
        first, *rest = loops
        self._loop(
            first.target,
            first.iter,
            lambda inner: found.append(self._comprehend(rest, first.ifs + parts, inner)),
            scope,
        )
        return Value(frozenset(call for call in _joined(*found).calls if call < len(self.calls)))

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        arguments = [self._read(argument, scope) for argument in node.args]
        keywords = {keyword.arg or "**": self._read(keyword.value, scope) for keyword in node.keywords}
        given = _joined(*arguments, *keywords.values())
        if isinstance(node.func, ast.Attribute):
            owner, name = self._read(node.func.value, scope), node.func.attr
            callee = _attribute(owner, name)
        else:
            owner, name, callee = Value(), getattr(node.func, "id", ""), self._read(node.func, scope)
        if isinstance(owner.known, self._dspy.Module):
            if name in ("acall", "forward", "aforward"):
                callee = owner
            elif inspect.isfunction(callee.known) and not _is_builtin(callee.known):
                if len(self._frames) < _MOST_DEPTH:
                    return self._call_function(callee.known, given, (owner, *arguments), keywords) or given
                self.unread.append(f"calls nested below {name}")
        if isinstance(callee.known, self._dspy.Module):
            return self.call_module(callee.known, given, arguments, keywords)
        if name in ("Predict", "ChainOfThought", "ReAct"):
            self.unread.append(f"a {name} that is created inside {self._frames[-1][0]}")
        if (items := _iterable(name, owner.known, [argument.known for argument in arguments])) is not None:
            return Value(given.calls, items)
        if isinstance(node.func, ast.Attribute) and given.calls:
            self._taint(node.func.value, given, scope)
        return _joined(callee, given)


def _is_builtin(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("dspy.")


def _attribute(owner: Value, name: str) -> Value:
    if owner.known is _UNKNOWN:
        return owner
    # The static lookup runs no property.
    return Value(owner.calls, inspect.getattr_static(owner.known, name, _UNKNOWN))


def _item(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict) and isinstance(key, str | int):
        return holder.get(key, _UNKNOWN)
    if isinstance(holder, list | tuple) and isinstance(key, int) and -len(holder) <= key < len(holder):
        return holder[key]
    return _UNKNOWN


def _iterable(name: str, owner: Any, arguments: list[Any]) -> Any:
    """What the usual loop headers give for the program's own lists and numbers, or None."""
    if name in ("items", "values") and isinstance(owner, dict):
        return list(getattr(owner, name)())
    if name == "range" and 0 < len(arguments) < 3 and all(isinstance(number, int) for number in arguments):
        return range(*arguments)
    if arguments and all(isinstance(argument, list | tuple) for argument in arguments):
        if name == "zip":
            return list(zip(*arguments, strict=False))
        if name in ("enumerate", "len"):
            return len(arguments[0]) if name == "len" else list(enumerate(arguments[0]))
    return None
