"""The top-level definitions of a module's source, and the names that each one uses."""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Symbol(NamedTuple):
    """A name in a module. Without a name it is the module."""

    module: str
    name: str = ""


class Use(NamedTuple):
    """A global name in the source. `attribute` is the node around it, if one is taken of it."""

    node: ast.Name
    attribute: ast.Attribute | None
    locals: frozenset[str]


@dataclass(eq=False)
class Source:
    """One module's text."""

    module: str
    text: str
    tree: ast.Module = field(init=False)

    def __post_init__(self) -> None:
        self.tree = ast.parse(self.text)
        self.definitions = {name: node for node in self.tree.body for name in names_defined_by(node)}
        self.imports: dict[str, Symbol] = {}
        for statement in self.tree.body:
            # Imports for type checking alone are under an `if`.
            for node in statement.body if isinstance(statement, ast.If) else [statement]:
                if isinstance(node, ast.Import):
                    for alias in node.names:
                        self.imports[alias.asname or alias.name.partition(".")[0]] = Symbol(alias.name)
                elif isinstance(node, ast.ImportFrom):
                    for alias in node.names:
                        self.imports[alias.asname or alias.name] = Symbol(node.module or "", alias.name)

    @classmethod
    def of(cls, module: str) -> Source:
        spec: Any = importlib.util.find_spec(module)
        return cls(module, spec.loader.get_source(module))


def names_defined_by(node: ast.stmt) -> list[str]:
    if isinstance(node, Function | ast.ClassDef):
        return [node.name]
    targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [])
    return [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]


def uses_in(node: ast.AST, hidden: frozenset[str] = frozenset()) -> Iterator[Use]:
    """The global names that are read. A name bound anywhere in a function counts as local to all of it."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        if node.value.id not in hidden:
            yield Use(node.value, node, hidden)
    elif isinstance(node, ast.Name):
        if node.id not in hidden and isinstance(node.ctx, ast.Load):
            yield Use(node, None, hidden)
    elif isinstance(node, Function):
        for part in filter(None, (node.args, node.returns, *node.decorator_list)):
            yield from uses_in(part, hidden)
        inner = hidden.union(_bound_in(node.args), *map(_bound_in, node.body))
        for statement in node.body:
            yield from uses_in(statement, inner)
    else:
        if isinstance(node, ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            hidden = hidden.union(_bound_in(node))
        for child in ast.iter_child_nodes(node):
            yield from uses_in(child, hidden)


def read_on_import(node: ast.AST) -> Iterator[ast.AST]:
    """All of a statement but its functions' bodies and annotations, which can be put in quotes."""
    if isinstance(node, Function):
        parts: list[ast.AST] = [
            *node.decorator_list,
            *node.args.defaults,
            *filter(None, node.args.kw_defaults),
        ]
    else:
        parts = [] if isinstance(node, ast.Lambda) else list(ast.iter_child_nodes(node))
    yield node
    for part in parts:
        yield from read_on_import(part)


def annotations_in(node: ast.AST) -> Iterator[ast.expr]:
    for part in ast.walk(node):
        if annotation := getattr(part, "annotation", None) or getattr(part, "returns", None):
            yield annotation


def _bound_in(node: ast.AST) -> Iterator[str]:
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
            yield part.id
        elif isinstance(part, ast.arg):
            yield part.arg
        elif isinstance(part, ast.alias):
            yield part.asname or part.name.partition(".")[0]
        elif isinstance(name := getattr(part, "name", None), str):
            yield name
