"""Small files that users write or edit: JSON documents, and Python that extends a search."""

from __future__ import annotations

import importlib
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from flowodds.errors import InputError
from flowodds.readers.files.records import iter_records

T = TypeVar("T")
_KINDS = {str: "text", list: "a list", dict: "an object", int: "a whole number", float: "a number"}


def read_document(path: Path) -> dict[str, Any]:
    values = [value for _, value in iter_records(path)]
    if len(values) != 1 or not isinstance(values[0], dict):
        raise InputError(f"{path}: expected one JSON object")
    return values[0]


def field(record: Any, name: str, kind: type[T], place: object, default: T | None = None) -> T:
    """A field of a JSON object, checked for its type. Without a default it is required."""
    if not isinstance(record, Mapping):
        raise InputError(f"{place}: expected an object, not {type(record).__name__}")
    value = default if record.get(name) is None else record[name]
    if value is None:
        raise InputError(f'{place}: "{name}" is missing')
    if kind is float and type(value) is int:
        value = float(value)
    if not isinstance(value, kind):
        raise InputError(f'{place}: "{name}" must be {_KINDS[kind]}, not {type(value).__name__}')
    return value


def names(record: Any, name: str, place: object, default: list[str]) -> tuple[str, ...]:
    values = field(record, name, list, place, default)
    if not all(isinstance(value, str) for value in values):
        raise InputError(f'{place}: "{name}" must be a list of names')
    return tuple(values)


def user_object(source: str, name: str) -> Any:
    """Take a name from the user's own file or module. That code is trusted, and runs in this process."""
    try:
        scope = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except Exception as error:
        raise InputError(f"{source}: cannot be loaded: {error!r}") from error
    if name not in scope:
        raise InputError(f"{source}: it defines no {name}")
    return scope[name]
