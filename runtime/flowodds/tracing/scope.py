"""Names, and where they are looked up."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container
from typing import Any

from flowodds.tracing.calling import bind_arguments
from flowodds.tracing.library import BUILTINS, standard_module
from flowodds.tracing.path import Crash, Path
from flowodds.tracing.values import Arguments, Keywords, Object, Unknown

Importer = Callable[[Path, str], Object]


def _import_standard(path: Path, name: str) -> Object:
    return standard_module(name)


class Scope:
    """The names of one module, function call or comprehension."""

    __slots__ = ("importer", "modules", "names", "open", "outer", "shared", "transparent")

    def __init__(
        self, names: dict[str, Any], outer: Scope | None = None, *, transparent: bool = False
    ) -> None:
        self.names, self.outer = names, outer
        self.transparent = transparent  # a comprehension's: `:=` assigns through it
        self.shared: dict[str, Scope] | None = None  # names declared global or nonlocal
        self.open = False  # a star import may have defined any name
        self.modules: Container[str] = ()  # imported by a harness, and made on first use: few are used
        self.importer: Importer = outer.importer if outer else _import_standard

    def look_up(self, path: Path, name: str) -> Any:
        scope, unsure = self, path.opaque
        while name not in scope.names:
            unsure |= scope.open
            if scope.outer is None:
                return BUILTINS[name] if name in BUILTINS else scope._undefined(path, name, unsure)
            scope = scope.outer
        return scope.names[name]

    def _undefined(self, path: Path, name: str, unsure: bool) -> Any:
        if name in self.modules:
            self.names[name] = module = standard_module(name)
            return module
        if name.startswith("__"):
            return Unknown(odds=0.9)
        code = "undefined-prompt" if name.endswith("PROMPT") else "undefined-name"
        if not unsure:
            raise Crash("NameError", f"{name} is not defined", code)
        path.warn(code, f"{name} is not defined, unless by a star import or other code that was not followed")
        return Unknown(odds=0.9)

    def assign(self, name: str, value: Any) -> None:
        scope = self.shared.get(name, self) if self.shared else self
        scope.names[name] = value

    def share(self, name: str, *, with_module: bool) -> None:
        owner = self.outer or self
        while owner.outer is not None and (with_module or name not in owner.names):
            owner = owner.outer
        self.shared = {**(self.shared or {}), name: owner}


class Signature:
    """The parameters of a `def` or a lambda, with their evaluated defaults."""

    def __init__(self, name: str, node: ast.arguments, evaluate: Callable[[ast.expr], Any]) -> None:
        self.name, self.node = name, node
        self.parameters = [parameter.arg for parameter in node.posonlyargs + node.args + node.kwonlyargs]
        self.positional = len(self.parameters) - len(node.kwonlyargs)
        self.required = self.positional - len(node.defaults)
        self.defaults = {}
        for place, default in enumerate(node.defaults + node.kw_defaults, self.required):
            if default is not None:
                self.defaults[self.parameters[place]] = evaluate(default)

    def bind(self, path: Path, arguments: Arguments, keywords: Keywords) -> dict[str, Any]:
        path.spend(len(self.parameters) * (1 + len(keywords) // 16))
        names = self.defaults.copy()
        if self.node.vararg:
            names[self.node.vararg.arg] = tuple(arguments[self.positional :])
            arguments = arguments[: self.positional]
        if self.node.kwarg:
            by_name = self.parameters[len(self.node.posonlyargs) :]
            names[self.node.kwarg.arg] = {k: v for k, v in keywords.items() if k not in by_name}
            keywords = {k: v for k, v in keywords.items() if k in by_name}
        if path.is_plain and path.spread is not None:  # `tool(**arguments)` brings whatever is required
            keywords = dict.fromkeys(self.parameters[len(arguments) : self.required], path.spread) | keywords
        return names | bind_arguments(self.name, self.parameters, self.required, arguments, keywords)
