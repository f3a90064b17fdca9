"""Arithmetic, comparison and truth over traced values."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable
from typing import Any

from flowodds.tracing.path import Crash, Path
from flowodds.tracing.strings import concatenate, interpolate, roughly, to_text
from flowodds.tracing.values import (
    SCALARS,
    SEQUENCES,
    Message,
    Object,
    Set,
    Stream,
    Text,
    Unknown,
    derived,
    describe,
    sources_of,
)

_NUMBERS = (int, float, bool)
_LARGEST_NUMBER = 2**63
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_ORDERINGS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# Rough chances of a test on a reply coming out true. They only weigh paths against each other.
_EQUALS_WORDING = 0.3
_EQUALS_EMPTY = 0.05
_EVEN = 0.5
_POSITIVE = 0.9
_CONTAINS_WORDING = 0.4


def truth(path: Path, value: Any, site: Any) -> bool:
    if isinstance(value, Unknown):
        return path.decide(site, value.odds, value.sources)
    return type(value) is Stream or bool(value)


def negate(value: Any) -> Any:
    if isinstance(value, Unknown):
        return Unknown(value.sources, odds=1 - value.odds)
    return type(value) is not Stream and not value


def binary(path: Path, kind: type, left: Any, right: Any) -> Any:
    left_type, right_type = type(left), type(right)
    if kind is ast.Add:
        if left_type is right_type is list:
            path.allocate(len(left) + len(right))
            return left + right
        if left_type in (str, Text) and right_type in (str, Text, Unknown):
            return concatenate(path, (left, to_text(path, right)))
        if left_type is Unknown and right_type in (str, Text):
            return concatenate(path, (to_text(path, left), right))
        if path.is_plain and left_type is right_type is Unknown and (left.sources or right.sources):
            joined = roughly(concatenate(path, (to_text(path, left), to_text(path, right))))
            joined.is_str = False  # they may as well be numbers or lists
            return joined
        if isinstance(left, tuple) and isinstance(right, tuple):
            path.allocate(len(left) + len(right))
            return left + right
        if list in (left_type, right_type) and (_is_untyped(left) or _is_untyped(right)):
            path.guessed = True
            return binary(path, kind, *(side if type(side) is list else [side] for side in (left, right)))
    if left_type in _NUMBERS and right_type in _NUMBERS:
        return _calculate(kind, left, right)
    if kind is ast.Mult and (left_type in (int, bool) or right_type in (int, bool)):
        sequence, times = (right, left) if left_type in (int, bool) else (left, right)
        if isinstance(sequence, str | list | tuple):
            allocate = path.allocate_text if type(sequence) is str else path.allocate
            allocate(max(len(sequence), 1) * times)
            return sequence * max(times, 0)
    if kind is ast.Mod and left_type in (str, Text):
        if path.is_plain and left_type is str:
            return interpolate(path, left, right)
        return roughly(concatenate(path, (left, to_text(path, right))))
    if kind is ast.BitOr and left_type is right_type is dict:
        path.allocate(len(left) + len(right))
        return left | right
    if kind is ast.Add and not (_is_untyped(left) or _is_untyped(right)):
        mixes_messages = {left_type, right_type} == {list, Message}
        code = "list-as-message" if mixes_messages else "wrong-type"
        if left_type is not right_type:
            raise Crash("TypeError", f"{describe(right)} cannot be added to {describe(left)}", code)
    return derived(path, [left, right], "arithmetic")


def _is_untyped(value: Any) -> bool:
    return type(value) in (Unknown, Object) or (type(value) is Text and not value.is_str)


def _calculate(kind: type, left: float, right: float) -> Any:
    calculate = _ARITHMETIC.get(kind)
    too_large = max(abs(left), abs(right)) > _LARGEST_NUMBER or (kind is ast.Pow and abs(right) > 64)
    if calculate is None or too_large:
        return Unknown()
    try:
        result = calculate(left, right)
    except ZeroDivisionError:
        raise Crash("ZeroDivisionError", "division by zero") from None
    except OverflowError:
        return Unknown()
    return result if type(result) in _NUMBERS and abs(result) <= _LARGEST_NUMBER else Unknown()


def compare(path: Path, kind: type, left: Any, right: Any) -> bool | Unknown:
    if kind is ast.Eq or kind is ast.NotEq:
        result = equal(path, left, right)
        return result if kind is ast.Eq else negate(result)
    if kind is ast.In or kind is ast.NotIn:
        result = contains(path, right, left)
        return result if kind is ast.In else negate(result)
    if kind is ast.Is or kind is ast.IsNot:
        may_be_json_boolean = type(right) is bool and _is_untyped(left)
        if left is not right and (type(left) is Unknown or type(right) is Unknown or may_be_json_boolean):
            result = derived(path, [left, right], odds=0.2)
        else:
            result = left is right or (type(left) is type(right) is int and left == right)
        return result if kind is ast.Is else negate(result)
    if type(left) in SCALARS and type(right) in SCALARS:
        try:
            return _ORDERINGS[kind](left, right)
        except TypeError:
            message = f"{describe(left)} cannot be ordered against {describe(right)}"
            raise Crash("TypeError", message, "wrong-type") from None
    smaller, larger = (left, right) if kind in (ast.Lt, ast.LtE) else (right, left)
    odds = _EVEN
    if type(smaller) in _NUMBERS and smaller <= 0:
        odds = _POSITIVE
    elif type(larger) in _NUMBERS and larger <= 0:
        odds = 1 - _POSITIVE
    return derived(path, [left, right], odds=odds)


def equal(path: Path, left: Any, right: Any) -> bool | Unknown:
    if left is right:
        return True
    if type(left) in SCALARS and type(right) in SCALARS:
        return bool(left == right)
    if isinstance(right, Unknown):
        left, right = right, left
    if isinstance(left, Unknown):
        if type(right) is str:
            return Unknown(left.sources, odds=_EQUALS_WORDING if right else _EQUALS_EMPTY)
        if type(left) is Text and isinstance(right, tuple):
            return False
        return derived(path, [left, right], odds=_EVEN)
    if type(left) in SCALARS or type(right) in SCALARS:
        return False
    if isinstance(left, SEQUENCES) and isinstance(right, SEQUENCES):
        if len(left) != len(right) or isinstance(left, list) != isinstance(right, list):
            return False
        path.spend(len(left))
        doubtful = []
        for pair in zip(left, right, strict=True):
            if (result := equal(path, *pair)) is False:
                return False
            if result is not True:
                doubtful.append(result)
        return derived(path, doubtful, odds=_EVEN) if doubtful else True
    if type(left) is type(right) is range:
        return bool(left == right)
    if isinstance(left, dict) and isinstance(right, dict):
        return bool(left) == bool(right) and derived(path, [left, right], odds=_EVEN)
    return False


def contains(path: Path, container: Any, item: Any) -> bool | Unknown:
    if type(container) is str and type(item) is str:
        path.allocate_text(len(container))
        return item in container
    if isinstance(container, (Unknown, str, Object)):
        return derived(path, [container, item], odds=_CONTAINS_WORDING)
    if not isinstance(container, (list, tuple, dict, range)):
        raise Crash("TypeError", f"'in' cannot search {describe(container)}", "wrong-type")
    if type(container) is Message and type(item) is str and item not in container[:2]:
        path.warn("searches-message", "'in' looks at an Info's four fields here, not inside its content")
        return Unknown(sources_of(path, container), odds=_EQUALS_EMPTY)
    if not path.consume(container) and type(container) is Stream:
        path.guessed = True  # an earlier use may have emptied it
    found = any_of(path, (equal(path, member, item) for member in container))
    if type(found) is Unknown and type(container) in (dict, Set):
        found.odds = _CONTAINS_WORDING  # usually a count or a de-duplication, where first sight is the rule
    return found


def any_of(path: Path, tests: Iterable[Any]) -> bool | Unknown:
    doubtful = []
    for test in tests:
        path.spend()
        if isinstance(test, Unknown):
            doubtful.append(test)
        elif test:
            return True
    if not doubtful:
        return False
    return derived(
        path, doubtful, odds=min(0.95, max(test.odds for test in doubtful) + 0.1 * (len(doubtful) > 1))
    )
