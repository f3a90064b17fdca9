"""The functions and classes that a candidate defines."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from flowodds.tracing.calling import call, get_attribute
from flowodds.tracing.expressions import YIELDED, evaluate
from flowodds.tracing.path import Path
from flowodds.tracing.scope import Scope, Signature
from flowodds.tracing.values import Arguments, Binding, Function, Keywords, Object, Pending, Unknown, derived

RunBody = Callable[[Sequence[ast.stmt], Scope, Path], Any]
_INHERITED = "<inherited>"
_FOLLOWED_HOOKS = ("__init__", "__call__")
_FIELDS = "<fields>"
_BINDINGS: dict[str, Binding] = {
    "staticmethod": None,
    "classmethod": "classmethod",
    "property": "property",
    "cached_property": "property",
}


def define_function(
    node: ast.FunctionDef | ast.AsyncFunctionDef, scope: Scope, path: Path, run_body: RunBody
) -> None:
    signature = Signature(node.name, node.args, lambda default: evaluate(default, scope, path))
    binds: Binding = "method"
    for decoration in map(_last_name, node.decorator_list):
        binds = _BINDINGS.get(decoration, binds) if binds == "method" else binds
        if decoration not in ("staticmethod", "classmethod"):
            path.guessed = path.opaque = True
        if decoration == "setter":
            return
    path.spend(len(signature.parameters) + len(node.decorator_list))
    is_method, is_async = scope.transparent, isinstance(node, ast.AsyncFunctionDef)
    outer = scope.outer if is_method else scope
    part = path.part
    path.namespaces.append(scope.names)

    def run(path: Path, names: dict[str, Any]) -> Any:
        caller = path.part, path.may_await
        path.part, path.may_await = part, is_async
        try:
            returned = run_body(node.body, Scope(names, outer), path)
        finally:
            path.may_await = caller[1]
        path.part = caller[0]  # not restored on a crash, which is reported where it happened
        return names.get(YIELDED, returned)

    def invoke(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
        names = signature.bind(path, arguments, keywords)
        if is_method and arguments:
            names["super"] = Function("super", lambda *_: _parent(arguments[0], scope.names.get(_INHERITED)))
        if not is_async:
            return run(path, names)
        return Pending(lambda: call(path, Function(node.name, lambda *_: run(path, names)), [], {}))

    function = Function(node.name, invoke)
    for decorator in reversed(node.decorator_list if path.is_plain else ()):
        # A library's decorator is taken to leave the function as it is.
        if type(evaluate(getattr(decorator, "func", decorator), scope, path)) is Function:
            wrapped = call(path, evaluate(decorator, scope, path), [function], {})
            function = wrapped if type(wrapped) is Function else function
    scope.assign(node.name, Function(node.name, function.invoke, binds if is_method else None))


def _last_name(node: ast.expr) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _parent(instance: Any, inherited: dict[str, Any] | None) -> Object:
    """`super()`: the base classes' members, bound to `instance`."""

    def look_up(path: Path, name: str) -> Any:
        member = (inherited or {}).get(name, Unknown())
        if type(member) is not Function or not member.binds:
            return member
        return Function(name, lambda path, given, named: member.invoke(path, [instance, *given], named))

    return Object("super", missing=look_up)


def define_class(node: ast.ClassDef, scope: Scope, path: Path, run_body: RunBody) -> None:
    bases = [evaluate(base, scope, path) for base in node.bases]
    known = [base.attributes.get("__members__") if type(base) is Object else None for base in bases]
    inherited: dict[str, Any] = {}
    for base_members in reversed(known):
        inherited.update(base_members if isinstance(base_members, dict) else {})
        path.allocate(len(inherited))
    members = {**inherited, _INHERITED: inherited}
    run_body(node.body, Scope(members, scope, transparent=True), path)
    for name, member in members.items():
        if type(member) is Function and member.name == "lambda":
            members[name] = Function(name, member.invoke, binds="method")
    # Dataclasses, enums, library base classes and hooks such as __len__ all change what members mean.
    is_plain = not (node.decorator_list or node.keywords or None in known) and all(
        name in _FOLLOWED_HOOKS or not name.startswith("__") for name in members
    )
    if not is_plain:
        if any(_last_name(base).endswith(("Enum", "Flag")) for base in node.bases):
            members |= {
                name: Unknown() for name, v in members.items() if type(v) is not Function and name[0] != "<"
            }
        annotated = [getattr(line.target, "id", "") for line in node.body if type(line) is ast.AnnAssign]
        members[_FIELDS] = list(dict.fromkeys([*members.get(_FIELDS, ()), *annotated]))

    def instantiate(path: Path, arguments: Arguments, keywords: Keywords) -> Object:
        path.allocate(len(definition.attributes))
        own = {
            name: v for name, v in definition.attributes.items() if name not in ("__call__", "__members__")
        }
        instance = Object(node.name, members | own, open=bool(node.bases) or not is_plain)
        if not is_plain:
            path.guessed = path.opaque = True
        if "__init__" in members:
            call(path, get_attribute(path, instance, "__init__"), arguments, keywords)
        elif not is_plain:  # a dataclass, a pydantic model or the like
            field = derived(path, [arguments, keywords, path.spread])
            instance.attributes |= {name: field for name, v in own.items() if type(v) is Unknown}
            instance.attributes |= dict(zip(members[_FIELDS], arguments, strict=False)) | keywords
            instance.missing = lambda *_: field
            if "__post_init__" in members:
                call(path, get_attribute(path, instance, "__post_init__"), [], {})
        return instance

    definition = Object(
        node.name, {**members, "__call__": Function(node.name, instantiate), "__members__": members}
    )
    definition.attributes["<class>"] = definition
    path.namespaces += (scope.names, definition.attributes)
    scope.assign(node.name, definition)
