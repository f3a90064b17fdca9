"""Replaces a module's imports of flowodds by copies of the definitions that it needs.

A deployed winner is thus run by the very code that ran it in the search. Only flowodds' own source is copied.
"""

from __future__ import annotations

import ast
import functools
import importlib
import itertools
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType

from flowodds_search.deploy.sources import (
    Function,
    Source,
    Symbol,
    Use,
    annotations_in,
    names_defined_by,
    read_on_import,
    uses_in,
)

_OWN_PACKAGES = ("flowodds", "flowodds_search")
# These save and describe a winner. Other objects have attributes of the same names.
_UNUSED_METHODS = frozenset({"read", "write", "programs", "workflow", "to_dict"})
_Position = tuple[int, int]


@dataclass(eq=False)
class _Copy:
    """One top-level statement. `links` gives the symbol behind each of its references."""

    source: Source
    node: ast.stmt
    links: list[tuple[ast.expr, Symbol, Use]] = field(default_factory=list)
    unused: list[Function] = field(default_factory=list)


class Inliner:
    """Makes one module.

    Args:
        stand_ins: for a definition, another to use in its place, or new source in the scope of its module.
        installed: definitions that are imported after all, and the modules to import them from.
        sections: by title, the modules or packages whose copies it holds. The last takes all others, too.
    """

    def __init__(
        self,
        stand_ins: Mapping[Symbol, Symbol | str],
        installed: Mapping[Symbol, str],
        sections: Mapping[str, Sequence[str]],
    ) -> None:
        self._stand_ins, self._installed, self._sections = stand_ins, installed, sections
        self._source = functools.cache(Source.of)
        self._copies: dict[Symbol, _Copy] = {}
        self._imports: set[Symbol] = set()
        self._attributes: set[str] = set()
        self._names: dict[Symbol, str] = {}

    def inline(self, text: str) -> str:
        """`text` has a docstring, imports, definitions, and last the statement that runs it as a script."""
        source = Source("", text)
        statements = [n for n in source.tree.body if not isinstance(n, ast.Import | ast.ImportFrom)]
        docstring, *own, ending = (self._add(source, node) for node in statements)
        self._add_used_methods()
        self._choose_names(source.definitions, [*own, ending, *self._copies.values()])
        pending = set(self._copies)
        parts = [self._render(docstring, ()), self._import_lines(), *(self._render(c, ()) for c in own)]
        for title, copies in itertools.groupby(self._in_order(), lambda placed: placed[0]):
            parts.append(f"# {f'--- {title} ':-<100}")
            for _, copy in copies:
                parts.append(self._render(copy, pending))
                pending -= {Symbol(copy.source.module, name) for name in names_defined_by(copy.node)}
        return _spaced([*parts, self._render(ending, ())])

    def _add(self, source: Source, node: ast.stmt) -> _Copy:
        copy, parts = _Copy(source, node), list[ast.AST]([node])
        if source.module:
            self._copies |= {Symbol(source.module, name): copy for name in names_defined_by(node)}
        if isinstance(node, ast.ClassDef):
            copy.unused = [m for m in node.body if isinstance(m, Function) and not m.name.startswith("__")]
            parts = [part for part in ast.iter_child_nodes(node) if part not in copy.unused]
        for part in parts:
            self._follow(copy, part)
        return copy

    def _add_used_methods(self) -> None:
        while wanted := [
            (copy, method)
            for copy in dict.fromkeys(self._copies.values())
            for method in copy.unused
            if method.name not in _UNUSED_METHODS
            and (method.name in self._attributes or self._is_shared(copy))
        ]:
            for copy, method in wanted:
                copy.unused.remove(method)
                self._follow(copy, method)

    def _is_shared(self, copy: _Copy) -> bool:
        """Code that is not copied, such as the user's operators, may call any method of a stand-in."""
        return Symbol(copy.source.module, names_defined_by(copy.node)[0]) in self._stand_ins.values()

    def _follow(self, copy: _Copy, part: ast.AST) -> None:
        self._attributes |= {node.attr for node in ast.walk(part) if isinstance(node, ast.Attribute)}
        for use in uses_in(part):
            node: ast.expr = use.node
            if (symbol := self._resolve(copy.source, use.node.id)) is None:
                continue
            if _is_own(symbol) and not symbol.name and use.attribute:
                node, symbol = use.attribute, self._origin(Symbol(symbol.module, use.attribute.attr))
            copy.links.append((node, symbol, use))
            if symbol in self._installed or not _is_own(symbol):
                self._imports.add(symbol)
            elif symbol not in self._copies:
                source = self._source(symbol.module)
                if isinstance(text := self._stand_ins.get(symbol), str):
                    source, imports = Source(source.module, text), source.imports
                    source.imports = imports
                self._add(source, source.definitions[symbol.name])

    def _resolve(self, source: Source, name: str) -> Symbol | None:
        """None for a builtin, or for one of the deployed module's own names."""
        if name in source.imports:
            return self._origin(source.imports[name])
        if source.module and name in self._source(source.module).definitions:
            return self._origin(Symbol(source.module, name))
        return None

    def _origin(self, symbol: Symbol) -> Symbol:
        if not (symbol.name and _is_own(symbol)):
            return symbol
        source = self._source(symbol.module)
        if symbol.name in source.definitions:
            stand_in = self._stand_ins.get(symbol)
            return stand_in if isinstance(stand_in, Symbol) else symbol
        if source.imports.get(symbol.name, symbol) != symbol:
            return self._origin(source.imports[symbol.name])
        value = getattr(importlib.import_module(symbol.module), symbol.name)
        if isinstance(value, ModuleType):
            return Symbol(value.__name__)
        return self._origin(Symbol(value.__module__, symbol.name))

    def _choose_names(self, own: Collection[str], copies: list[_Copy]) -> None:
        """A definition keeps its name, unless another has it or a local variable would hide it."""
        hidden: dict[Symbol, set[str]] = {}
        for copy in copies:
            for _, symbol, use in copy.links:
                hidden.setdefault(symbol, set()).update(use.locals)
        taken = set(own)
        for symbol in (*sorted(self._imports), *self._copies):
            name = symbol.name or symbol.module.partition(".")[0]
            if (symbol.name and name in taken) or name in hidden.get(symbol, ()):
                name = f"_{symbol.module.rpartition('.')[2]}_{name.lstrip('_')}"
            self._names[symbol] = name
            taken.add(name)

    def _import_lines(self) -> str:
        groups: dict[int, dict[str, list[str]]] = {0: {}, 1: {}}
        homes = [(bool(s.name), self._installed.get(s, s.module), s) for s in self._imports]
        for _, module, symbol in sorted(homes):
            name = self._names[symbol]
            group = groups[module.partition(".")[0] not in sys.stdlib_module_names]
            alias = "" if name == (symbol.name or module.partition(".")[0]) else f" as {name}"
            if symbol.name:
                group.setdefault(f"from {module} import ", []).append(symbol.name + alias)
            else:
                group[f"import {module}{alias}"] = []
        lines = ([start + ", ".join(names) for start, names in group.items()] for group in groups.values())
        return "\n\n".join(filter(None, map("\n".join, lines)))

    def _in_order(self) -> Iterator[tuple[str, _Copy]]:
        """Each copy under its section's title, but after whatever it needs on import."""
        places = [(title, prefix) for title, prefixes in self._sections.items() for prefix in prefixes]
        places.append((places[-1][0], ""))
        placed: set[_Copy] = set()

        def place(copy: _Copy) -> tuple[int, str, int]:
            module = copy.source.module
            original = self._source(module).definitions[names_defined_by(copy.node)[0]]
            rank = next(rank for rank, (_, prefix) in enumerate(places) if module.startswith(prefix))
            return rank, module, original.lineno

        def after_its_needs(copy: _Copy) -> Iterator[_Copy]:
            if copy not in placed:
                placed.add(copy)
                needed = set(read_on_import(copy.node))
                for node, symbol, _ in copy.links:
                    if node in needed and symbol in self._copies:
                        yield from after_its_needs(self._copies[symbol])
                yield copy

        for copy in sorted(dict.fromkeys(self._copies.values()), key=place):
            yield from ((places[place(copy)[0]][0], part) for part in after_its_needs(copy))

    def _render(self, copy: _Copy, pending: Collection[Symbol]) -> str:
        """The statement's own text. Annotations that name what is still `pending` are put in quotes."""
        lines = copy.source.text.encode().split(b"\n")
        edits = [(_start(node), _end(node), self._names[symbol]) for node, symbol, _ in copy.links]
        later = {node for node, symbol, _ in copy.links if symbol in pending}
        for annotation in annotations_in(copy.node):
            if not later.isdisjoint(ast.walk(annotation)):
                edits += [(end, end, '"') for end in (_start(annotation), _end(annotation))]
        edits += self._renamings(copy, lines)
        for (line, start), (_, end), new in sorted(edits, reverse=True):
            lines[line - 1] = lines[line - 1][:start] + new.encode() + lines[line - 1][end:]
        dropped = {number for method in copy.unused for number in _span(method, lines, b"")}
        kept = [lines[number] for number in _span(copy.node, lines, None) if number not in dropped]
        return b"\n".join(kept).decode()

    def _renamings(self, copy: _Copy, lines: list[bytes]) -> Iterator[tuple[_Position, _Position, str]]:
        number = copy.node.lineno
        for name in names_defined_by(copy.node) if copy.source.module else ():
            if found := re.search(rf"\b{name}\b".encode(), lines[number - 1]):
                yield (
                    (number, found.start()),
                    (number, found.end()),
                    self._names[Symbol(copy.source.module, name)],
                )


def _is_own(symbol: Symbol) -> bool:
    return symbol.module.partition(".")[0] in _OWN_PACKAGES


def _start(node: ast.expr) -> _Position:
    return node.lineno, node.col_offset


def _end(node: ast.expr) -> _Position:
    return node.lineno, node.end_col_offset or 0


def _span(node: ast.stmt, lines: list[bytes], gap: bytes | None) -> range:
    """The indexes of a statement's lines, with its decorators, and the comments and `gap` lines above it."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1
    while first and (lines[first - 1].lstrip().startswith(b"#") or lines[first - 1] == gap):
        first -= 1
    return range(first, node.end_lineno or 0)


def _spaced(parts: list[str]) -> str:
    """Two blank lines around functions and classes, and one between the rest."""
    blocks = [bool(re.match(r"(#.*\n)*(@|def |class |if )", part)) for part in parts]
    gaps = ["\n\n\n" if any(pair) else "\n\n" for pair in itertools.pairwise(blocks)]
    return "".join(part + gap for part, gap in zip(parts, [*gaps, "\n"], strict=True))
