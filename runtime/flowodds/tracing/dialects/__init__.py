"""The frameworks whose workflows can be traced. To add one, write a `Dialect` and list it here."""

import ast
from typing import Any, Protocol

from flowodds.tracing.dialects import adas, aflow
from flowodds.tracing.path import Path


class Dialect(Protocol):
    NAME: str

    def find_entry(self, tree: ast.Module) -> str | None:
        """The function or class to run, or None if the source is not in this dialect."""

    def run(self, path: Path, tree: ast.Module, prompts: ast.Module, entry: str) -> Any:
        """Walk one path on a stand-in task, and give the value that would be graded."""


DIALECTS: tuple[Dialect, ...] = (aflow, adas)
