"""What a user's function refers to, found without calling it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

from flowodds.storage.fingerprint import is_installed

# Shorter strings in a function are keys and labels more often than prompts.
_FEWEST_WORDS = 3
_MOST_DEPTH = 8


def is_prose(value: Any) -> bool:
    return isinstance(value, str) and len(value.split()) >= _FEWEST_WORDS


def references(callable_: Any, *, constants: bool = True) -> list[Any]:
    """A function's defaults and constants, and the globals, attributes and closed-over values it names."""
    function = inspect.unwrap(getattr(callable_, "__func__", callable_))
    if not inspect.isfunction(function):
        return []
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    found = [*(function.__defaults__ or ())]
    if constants:
        found += [value for code in codes for value in code.co_consts if value != function.__doc__]
    names, cells = [name for code in codes for name in code.co_names], _cells(function)
    scopes = [function.__globals__, getattr(getattr(callable_, "__self__", None), "__dict__", {})]
    scopes += [
        vars(module)
        for module in (*cells, *map(function.__globals__.get, names))
        if isinstance(module, ModuleType) and not is_installed(module.__name__)
    ]
    return [*found, *(scope[name] for name in names for scope in scopes if name in scope), *cells]


def reachable(function: Any, wanted: Callable[[Any], bool]) -> list[Any]:
    """The wanted values that a function refers to, itself or through the user's helpers and containers.

    A library's function is opened only for what it wraps.
    """
    found: list[Any] = []
    seen: dict[int, Any] = {}

    def visit(value: Any, depth: int) -> None:
        if depth > _MOST_DEPTH or id(value) in seen:
            return
        seen[id(value)] = value
        if wanted(value):
            found.append(value)
        else:
            for part in _inside(value):
                visit(part, depth + 1)

    visit(function, 0)
    return found


def _inside(value: Any) -> list[Any]:
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.isfunction(value) or inspect.ismethod(value):
        if is_installed(value.__module__):
            return [cell for cell in _cells(value) if callable(cell)]
        return references(value)
    if isinstance(value, list | tuple | dict):
        return list(value.values() if isinstance(value, dict) else value)
    return []


def _cells(function: Any) -> list[Any]:
    found = []
    for cell in getattr(function, "__closure__", None) or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:
            continue
    return found
