"""Calling traced values and reading their attributes."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from functools import partial
from types import GeneratorType
from typing import Any

from flowodds.tracing import containers, strings
from flowodds.tracing.path import MAX_DEPTH, MAX_STEPS, Bound, Crash, Path
from flowodds.tracing.values import (
    SCALARS,
    Arguments,
    Function,
    Keywords,
    Message,
    Object,
    Pending,
    Set,
    Stream,
    Tally,
    Text,
    Unknown,
    derived,
    describe,
    leaves,
    one_of,
    with_edit,
)

_JSON_ATTRIBUTES = frozenset(name for kind in (list, dict, int, float) for name in dir(kind))
_MESSAGE_FIELDS = frozenset(Message._fields)
_SELDOM_SET = frozenset({"tool_calls", "function_call", "refusal"})  # fields of an LLM client's reply
_TASK_ATTRIBUTES = frozenset(
    {
        "add_done_callback",
        "cancel",
        "cancelled",
        "close",
        "done",
        "exception",
        "get_name",
        "running",
        "set_name",
    }
)
# OrderedDict, defaultdict and a dict's views are traced as plain dicts and lists, which lack these.
_OF_RELATIVES = frozenset({"default_factory", "isdisjoint", "move_to_end"})
_REAL_TYPES: dict[type, type] = {Set: set, Tally: collections.Counter, Stream: GeneratorType, Text: str}


def call(path: Path, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    if type(function) is Object and "__call__" in function.attributes:
        method = function.attributes["__call__"]
        is_unbound = type(method) is Function and method.binds is None
        function = method if is_unbound else _object_attribute(path, function, "__call__")
    if type(function) is Function:
        path.steps += 1
        if path.steps > MAX_STEPS:
            path.spend(0)
        if path.depth >= MAX_DEPTH:
            raise Bound(f"{MAX_DEPTH} nested calls")
        path.depth += 1
        try:
            return function.invoke(path, arguments, keywords)
        finally:
            path.depth -= 1
    if type(function) is Unknown or (type(function) is Object and function.open):
        return call_unknown(path, function, arguments, keywords)
    raise Crash("TypeError", f"{describe(function)} is called", "wrong-type")


def call_unknown(path: Path, function: Any, arguments: Arguments, keywords: Keywords) -> Unknown:
    given = [*arguments, *keywords.values()]
    if any(type(value) not in SCALARS and not isinstance(value, Unknown) for value in given):
        path.guessed = True  # it may change what it is given, or call it
        # Task groups and the like run the coroutines that they are given.
        given = [leaf.result() if type(leaf) is Pending else leaf for leaf in leaves(path, given)]
        if any(type(leaf) is Function for leaf in given):
            path.warn("not-followed", "a function is handed to code that the tracer cannot see")
    result = derived(path, [function, given])
    result.edits = with_edit(function.edits if type(function) is Unknown else (), "library")
    return result


def bind_arguments(
    name: str, parameters: Sequence[str], required: int, arguments: Arguments, keywords: Keywords
) -> dict[str, Any]:
    """Match arguments to parameters, of which the first `required` have no default."""
    if len(arguments) > len(parameters):
        message = f"{name}() takes at most {len(parameters)} arguments, but is given {len(arguments)}"
        raise Crash("TypeError", message, "wrong-arguments")
    bound = {}
    place = 0
    while place < len(arguments):  # several times faster than dict(zip(...)) on so few
        bound[parameters[place]] = arguments[place]
        place += 1
    if keywords:
        for keyword in keywords:
            if keyword not in parameters or keyword in bound:
                problem = "is given twice" if keyword in bound else "does not exist"
                raise Crash("TypeError", f"{name}(): the argument {keyword!r} {problem}", "wrong-arguments")
        bound |= keywords
    if len(arguments) < required:
        for parameter in parameters[:required]:
            if parameter not in bound:
                raise Crash("TypeError", f"{name}() lacks its argument {parameter!r}", "wrong-arguments")
    return bound


def resolve(value: Any) -> Any:
    """`await value`."""
    if type(value) is Pending:
        return value.result()
    if type(value) in (Unknown, Object):
        return value
    raise Crash("TypeError", f"{describe(value)} is awaited", "wrong-type")


def get_attribute(path: Path, value: Any, name: str) -> Any:
    kind = type(value)
    if kind is Message and name in _MESSAGE_FIELDS:
        return getattr(value, name)
    if kind is Object:
        return _object_attribute(path, value, name)
    if kind is Unknown:
        return Unknown(value.sources, value.edits, 0.3 if name in _SELDOM_SET else 0.6)
    if kind is Function or kind is Pending:
        if name == ("__repr__" if kind is Function else "result"):
            return Function(name, partial(_call_method, value, name))
        if kind is Function or name in _TASK_ATTRIBUTES:
            return value if name == "__call__" else Unknown()
    elif hasattr(_REAL_TYPES.get(kind, kind), name):
        return Function(name, partial(_call_method, value, name))
    if name in _OF_RELATIVES and isinstance(value, list | dict):
        path.guessed = True
        return derived(path, value)
    if kind is Text and not value.is_str and name in _JSON_ATTRIBUTES:
        path.warn("assumes-structure", f".{name} fails unless the reply is a JSON list or object")
        return derived(path, value, "key")
    if isinstance(value, list) and name in Message._fields:
        message = f"a list is used as one message: it has no .{name}; index or unpack it first"
        raise Crash("AttributeError", message, "list-as-message")
    raise Crash("AttributeError", f"{describe(value)} has no attribute {name!r}", "no-attribute")


def _object_attribute(path: Path, owner: Object, name: str) -> Any:
    if name in owner.attributes:
        value = owner.attributes[name]
        if type(value) is not Function or value.binds is None:
            return value
        if value.binds != "classmethod" and "__members__" in owner.attributes:
            return value  # looked up on its class, a method is given `self` by the caller
        if value.binds == "property":
            return call(path, value, [owner], {})
        first = owner.attributes.get("<class>", owner) if value.binds == "classmethod" else owner
        return Function(name, partial(_call_bound, value, first))
    if name == "__dict__":
        path.guessed = owner.open = True
    if owner.missing is not None and name != "__dict__":
        return owner.missing(path, name)
    if owner.open or name.startswith("__"):
        return Unknown(odds=0.9)
    raise Crash("AttributeError", f"{owner.name} has no attribute {name!r}", "no-attribute")


def _call_bound(method: Function, first: Any, path: Path, arguments: Arguments, keywords: Keywords) -> Any:
    return method.invoke(path, [first, *arguments], keywords)


def _call_method(value: Any, name: str, path: Path, arguments: Arguments, keywords: Keywords) -> Any:
    if type(value) is list:
        if name != "sort":
            return containers.call_list_method(path, value, name, arguments)
        value[:] = sort(path, value, keywords)
        return None
    if type(value) in (str, Text) and name in strings.METHOD_NAMES:
        if name == "join" and len(arguments) == 1:
            return strings.join(path, value, containers.items_of(path, arguments[0]))
        return strings.call_method(path, value, name, arguments, keywords)
    if isinstance(value, dict):
        if name == "update" and keywords:
            containers.call_dict_method(path, value, name, [keywords])
            return containers.call_dict_method(path, value, name, arguments) if arguments else None
        return containers.call_dict_method(path, value, name, arguments or [keywords] * bool(keywords))
    if type(value) is Message and name == "_replace":
        return containers.replace_fields(value, keywords)
    if type(value) is Function:
        return value.name
    if type(value) is Pending:
        return value.result()
    return derived(path, [value, arguments])


def sort(path: Path, values: Any, keywords: Keywords, *, reverse: bool = False) -> list[Any]:
    """`sorted(values, **keywords)`. Where replies decide the order, each place may hold any item."""
    items = containers.items_of(path, values)
    key = keywords.get("key")
    keys = items if key is None else [call(path, key, [item], {}) for item in items]
    kinds = set(map(type, keys))
    if kinds <= {int, float, bool} or kinds == {str}:
        order = sorted(
            range(len(items)), key=keys.__getitem__, reverse=reverse or keywords.get("reverse") is True
        )
        return [items[index] for index in order]
    if key is not None:
        path.log.steering.update(index for index, _ in derived(path, keys).sources)
    return [one_of(path, items, "best")] * len(items)
