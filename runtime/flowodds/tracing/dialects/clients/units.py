"""A plain program's functions, and which of them end up asking an LLM. It goes by names alone."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from flowodds.tracing.dialects.clients.requests import REQUEST
from flowodds.tracing.parsing import FunctionNode, own_nodes


@dataclass(eq=False)
class Unit:
    """The module, a function or a method. `uses` lists the names that it mentions, once per mention."""

    node: ast.Module | FunctionNode
    owner: ast.ClassDef | None = None
    parameters: list[str] = field(default_factory=list)
    required: list[str] = field(default_factory=list)
    uses: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "")

    @property
    def names(self) -> set[str]:
        """What other code calls it by."""
        return {self.name, self.owner.name} if self.owner and self.name == "__call__" else {self.name}

    @property
    def takes_more(self) -> bool:
        """Whether it has `*args` or `**kwargs`."""
        return isinstance(self.node, FunctionNode) and bool(self.node.args.vararg or self.node.args.kwarg)

    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.node) if self.name else own_nodes(self.node))


def find_units(tree: ast.Module) -> list[Unit]:
    tree.body = [_as_definition(line) for line in tree.body]
    classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
    aliases = {line: getattr(line.targets[0], "id", "") for line in tree.body if _is_alias(line, classes)}  # type: ignore[attr-defined]
    statements = ast.Module([line for line in tree.body if line not in aliases], [])
    units = [Unit(tree, uses=mentions(own_nodes(statements)))]
    for node in own_nodes(tree):
        if isinstance(node, FunctionNode):
            units.append(_function(node, None))
        elif isinstance(node, ast.ClassDef):
            units += [_function(method, node) for method in node.body if isinstance(method, FunctionNode)]
    meant = {name: mentions(ast.walk(line))[:8] for line, name in aliases.items()}
    for unit in units:
        unit.uses = [name for used in unit.uses for name in meant.get(used, (used,))]
    return units


def mentions(nodes: Iterable[ast.AST]) -> list[str]:
    loads = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load)]
    # `asyncio.run` is no use of a function named `run`, nor is a request's `__call__` one of a class's.
    return [node.id for node in loads if isinstance(node, ast.Name)] + [
        node.attr
        for node in loads
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") not in ("asyncio", REQUEST)
    ]


def asking(units: list[Unit]) -> list[Unit]:
    """The units that make a request, or use one that does."""
    users = defaultdict(list)
    for unit in units:
        for name in set(unit.uses):
            users[name].append(unit)
    found: set[Unit] = set()
    waiting = [REQUEST]
    while waiting:
        for unit in users.pop(waiting.pop(), ()):
            found.add(unit)
            waiting += unit.names
    return [unit for unit in units if unit in found]


def _as_definition(line: ast.stmt) -> ast.stmt:
    """`solve = lambda question: ...` as a `def`."""
    if not (isinstance(line, ast.Assign) and isinstance(line.value, ast.Lambda)):
        return line
    if not isinstance(line.targets[0], ast.Name):
        return line
    body: list[ast.stmt] = [ast.copy_location(ast.Return(line.value.body), line)]
    definition = ast.FunctionDef(name=line.targets[0].id, args=line.value.args, body=body, decorator_list=[])
    return ast.copy_location(definition, line)


def _is_alias(line: ast.stmt, classes: set[str]) -> bool:
    """Whether it only gives a callable a name, as `partial` does, or making an instance."""
    if not isinstance(line, ast.Assign):
        return False
    if isinstance(line.value, ast.Call):
        maker = getattr(line.value.func, "id", None) or getattr(line.value.func, "attr", "")
        return maker == "partial" or maker in classes
    value = line.value.value if isinstance(line.value, ast.Attribute) else line.value
    return isinstance(value, ast.Name) and value.id == REQUEST


def _function(node: FunctionNode, owner: ast.ClassDef | None) -> Unit:
    is_static = any(getattr(decorator, "id", "") == "staticmethod" for decorator in node.decorator_list)
    given = node.args
    names = [parameter.arg for parameter in (*given.posonlyargs, *given.args)]
    names = names[1:] if owner and not is_static else names
    keywords = [parameter.arg for parameter in given.kwonlyargs]
    required = names[: max(len(names) - len(given.defaults), 0)]
    required += [name for name, default in zip(keywords, given.kw_defaults, strict=True) if default is None]
    return Unit(node, owner, names + keywords, required, mentions(ast.walk(node)))
