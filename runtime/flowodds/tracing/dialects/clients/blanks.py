"""What a plain program leaves for its user to supply: a key, a store to fill, a template in a file.

No harness fixes how it is called, so failing for the lack of these is no defect of the program.
"""

from __future__ import annotations

import ast
import re
from typing import Any

from flowodds.tracing.dialects.clients.units import Unit
from flowodds.tracing.parsing import own_nodes
from flowodds.tracing.path import Path
from flowodds.tracing.strings import concatenate, to_text
from flowodds.tracing.values import Arguments, Function, Keywords, Object, Unknown, leaves

_BLANK, _TEMPLATE = "<blank>", "<template>"
_CREDENTIAL = re.compile(
    r"(\w*_)?(api_?key|secret)|\w*(api|access|auth|openai|hf)_(key|token)", re.IGNORECASE
)
_FILLS = frozenset({"format", "format_map", "render", "substitute", "safe_substitute", "replace"})


def is_credential(name: Any) -> bool:
    return type(name) is str and _CREDENTIAL.fullmatch(name[:80]) is not None


def mark_blanks(tree: ast.Module, function: Unit | None) -> bool:
    """Pass empty globals, the function's empty defaults and all templates through `stand_ins`.

    Returns whether anything is empty.
    """
    found = False

    def marked(value: Any, name: str) -> Any:
        nonlocal found
        if is_credential(name) and isinstance(value, ast.Constant):
            return _through(_BLANK, value, given=False)
        found |= _is_empty(value)
        return _through(_BLANK, value) if _is_empty(value) else value

    for line in tree.body:
        if isinstance(line, ast.Assign | ast.AnnAssign) and line.value:
            target = line.targets[0] if isinstance(line, ast.Assign) else line.target
            line.value = marked(line.value, getattr(target, "id", ""))
    if given := function and getattr(function.node, "args", None):
        given.defaults = [marked(value, "") for value in given.defaults]
        given.kw_defaults = [marked(value, "") for value in given.kw_defaults]
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _FILLS:
            node.func.value = _through(_TEMPLATE, node.func.value)
    return found


def late_globals(tree: ast.Module) -> set[str]:
    """Those that a function sets up, or only the module's `if __name__ == "__main__"`."""
    names = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    guarded = own_nodes(ast.Module([line for line in tree.body if isinstance(line, ast.If)], []))
    return names | {node.id for node in guarded if isinstance(node, ast.Name) and type(node.ctx) is ast.Store}


def stand_ins(*, filled: bool) -> dict[str, Function]:
    """With `filled`, what is empty in the source has been given some value."""
    return {
        _BLANK: Function(
            _BLANK, lambda _, given, __: given[0] if given and not filled else Unknown(odds=0.95)
        ),
        _TEMPLATE: Function(_TEMPLATE, lambda _, given, __: _as_template(given[0])),
    }


def _is_empty(node: ast.expr | None) -> bool:
    if isinstance(node, ast.Constant):
        return node.value in (None, "")
    return getattr(node, "elts", None) == [] or getattr(node, "keys", None) == []


def _through(name: str, value: ast.expr, *, given: bool = True) -> ast.Call:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [value] * given, []), value)


def _as_template(value: Any) -> Any:
    """Filling in a text from elsewhere must not pass for sending the values alone."""
    if type(value) is not Unknown or value.sources:
        return value
    return Object("template", missing=lambda _, name: Function(name, _fill))


def _fill(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
    values = [leaf for leaf in leaves(path, [arguments, keywords, path.spread]) if isinstance(leaf, Unknown)]
    if not any(value.sources for value in values):
        return Unknown()
    return concatenate(path, [to_text(path, value) for value in (Unknown(), *values)])
