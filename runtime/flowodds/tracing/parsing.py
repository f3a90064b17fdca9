"""Parse untrusted source quietly, including the f-strings that only Python 3.12 accepts."""

from __future__ import annotations

import ast
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from flowodds.tracing.path import Bound

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
# Guards the swap of the warning filters, and Python 3.11's parser, whose depth counter threads share.
_LOCK = threading.Lock()
_STRING_OR_COMMENT = re.compile(r"""#[^\n]*|(?<!\w)(?P<prefix>[a-zA-Z]{0,2})(?P<quote>'''|\"\"\"|'|")""")
_TYPE_SYNTAX = re.compile(r"\s*(type\s+\w+\s*[=\[]|(async\s+def|def|class)\s+\w+\[)")
_PLACEHOLDER = "_flowodds_field_"
_MAX_REWRITTEN_CHARACTERS = 100_000


class Parsed(NamedTuple):
    """`newer_line` is where syntax from a later Python first appears. `tree` is None if that hid the rest."""

    tree: ast.Module | None
    newer_line: int | None = None


def parse(source: str) -> Parsed:
    """Raises SyntaxError if no supported Python accepts the source, and Bound if it nests too deeply."""
    try:
        return Parsed(_parse_quietly(source))
    except SyntaxError as error:
        if sys.version_info >= (3, 12):
            raise
        if _TYPE_SYNTAX.match(error.text or ""):
            return Parsed(None, error.lineno)
        tree = _parse_with_nested_fstrings(source)
        if tree is None:
            raise
        return Parsed(tree, error.lineno)


def own_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """The nodes under `root` in source order, without the insides of the functions and classes it defines."""
    waiting = list(ast.iter_child_nodes(root))[::-1]
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, FunctionNode | ast.ClassDef):
            waiting += list(ast.iter_child_nodes(node))[::-1]


def _parse_quietly(source: str) -> ast.Module:
    with _LOCK, warnings.catch_warnings(action="ignore"):
        try:
            # On an error Python quotes the line from the file it is told of, so it is told of none.
            return ast.parse(source, "")
        except (RecursionError, MemoryError):
            raise Bound("nesting that the parser can follow") from None
        except ValueError as error:  # null bytes and lone surrogates
            raise SyntaxError(str(error)) from None


def _parse_with_nested_fstrings(source: str) -> ast.Module | None:
    """Lift each expression out of its f-string, parse the two apart, and put them together again."""
    if len(source) > _MAX_REWRITTEN_CHARACTERS:
        return None
    fields: list[str] = []
    pieces, position = [], 0
    try:
        while match := _STRING_OR_COMMENT.search(source, position):
            pieces.append(source[position : match.end()])
            position = match.end()
            if match["quote"]:
                body, position = _read_string(source, match, fields)
                pieces.append(body)
        tree = _parse_quietly("".join(pieces) + source[position:])
        for node in ast.walk(tree):
            if isinstance(node, ast.FormattedValue) and getattr(node.value, "id", "").startswith(
                _PLACEHOLDER
            ):
                field = fields[int(getattr(node.value, "id", "").removeprefix(_PLACEHOLDER))]
                inner = parse(f"({field}\n)").tree
                if inner is None or not isinstance(statement := inner.body[0], ast.Expr):
                    return None
                node.value = ast.increment_lineno(statement.value, node.lineno - 1)
    except (SyntaxError, IndexError, ValueError, RecursionError):
        return None
    return tree


def _read_string(source: str, opening: re.Match[str], fields: list[str]) -> tuple[str, int]:
    """The string's body and closing quote with placeholders for its fields, and the position after it."""
    quote, position, pieces = opening["quote"], opening.end(), []
    is_formatted = "f" in opening["prefix"].lower()
    while not source.startswith(quote, position):
        pair = source[position : position + 2]
        if source[position] == "\n" and len(quote) == 1:
            raise SyntaxError("unterminated string")
        if pair == "{{" or (pair[0] == "\\" and pair != "\\{"):
            pieces.append(pair)
            position += 2
        elif is_formatted and pair[0] == "{":
            end = _end_of_expression(source, position + 1)
            fields.append(source[position + 1 : end])
            pieces.append(f"{{{_PLACEHOLDER}{len(fields) - 1}")
            position = end
        else:
            pieces.append(pair[0])
            position += 1
    return "".join(pieces) + quote, position + len(quote)


def _end_of_expression(source: str, position: int) -> int:
    depth = 0
    while True:
        character = source[position]
        if depth == 0 and character in "}:!" and source[position : position + 2] != "!=":
            return position
        match = _STRING_OR_COMMENT.match(source, position)
        if match and match["quote"]:
            position = _read_string(source, match, [])[1]
        else:
            depth += (character in "([{") - (character in ")]}")
            position += 1
