"""Outputs as sets of named files."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any

from flowodds.tracing.parsing import parse
from flowodds.tracing.path import Bound
from flowodds_search.llm.replies import FENCE

DEFAULT_FILE = "main.py"
_NAME = r"(?:[\w-]+/)*[\w-]+\.(?:py|js|ts|html|css|json|md|txt|toml|yaml|yml|sh|cfg|ini|csv)"
_NAME_LINE = re.compile(rf"^({_NAME})[ \t]*$", re.MULTILINE)
_CAPTION = re.compile(rf"(?:^|[\s`*])({_NAME})[`*:\s]*$")


def flatten(output: Any) -> str | None:
    """A recorded output as text: a project becomes file names, each followed by its body."""
    if isinstance(output, Mapping):
        files = output.get("code_files")
        return (
            "\n".join(f"{name}\n{body}" for name, body in files.items())
            if isinstance(files, Mapping)
            else None
        )
    return str(output) if isinstance(output, str | int | float) else None


def python_files(text: str) -> dict[str, str]:
    """The Python in a reply's fenced blocks, or in a flattened project. Text with no name is main.py."""
    parts = _NAME_LINE.split(text)
    is_flat = len(parts) > 1 and not parts[0].strip() and not parts[2].lstrip().startswith("```")
    if is_flat or not FENCE.search(text):
        files = {DEFAULT_FILE: parts[0], **dict(zip(parts[1::2], parts[2::2], strict=True))}
    else:
        files, position = {}, 0
        for block in FENCE.finditer(text):
            caption = _CAPTION.search(text[position : block.start()].rstrip()[-200:])
            position = block.end()
            if caption:
                files[caption[1]] = block[2]
            elif block[1].strip().lower() in ("", "py", "python", "python3"):
                files[DEFAULT_FILE] = files.get(DEFAULT_FILE, "") + block[2]
    return {name: body.lstrip("\n") for name, body in files.items() if name.endswith(".py") and body.strip()}


def parse_file(source: str) -> ast.Module:
    try:
        tree = parse(source).tree
    except Bound:
        raise SyntaxError("nested too deeply") from None
    if tree is None:
        raise SyntaxError("needs a newer Python")
    return tree


def parse_project(text: str) -> dict[str, ast.Module] | None:
    """None unless the text holds valid Python that does something. A lone word or number also parses."""
    try:
        trees = {name: parse_file(source) for name, source in python_files(text).items()}
    except SyntaxError:
        return None
    statements = (statement for tree in trees.values() for statement in tree.body)
    return trees if any(map(_does_something, statements)) else None


def _does_something(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Call)
    return not isinstance(statement, ast.AnnAssign) or statement.value is not None
