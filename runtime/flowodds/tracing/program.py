"""A candidate's parsed source, and what a dialect must provide in order to walk it."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from flowodds.tracing.path import Path


@dataclass
class Program:
    """`operators` is the source of an AFlow run's template, which only that dialect reads."""

    code: str
    tree: ast.Module
    prompts: ast.Module
    operators: str = ""

    @cached_property
    def imports(self) -> tuple[str, ...]:
        """The dotted name of everything imported, at any depth."""
        names: list[str] = []
        for node in ast.walk(self.tree) if "import" in self.code else ():
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                package = "." * node.level + (f"{node.module}." if node.module else "")
                names += [package + alias.name for alias in node.names]
        return tuple(names)

    @cached_property
    def packages(self) -> frozenset[str]:
        return frozenset(name.partition(".")[0] for name in self.imports)


class Dialect(Protocol):
    """A module that knows one framework's entry point and names."""

    NAME: str

    def find_entry(self, program: Program) -> Any:
        """What `run` starts from, such as a function's name. None if the source is not in this dialect."""

    def run(self, path: Path, program: Program, entry: Any) -> Any:
        """Walk one path on a stand-in task, and give the value that would be graded."""
