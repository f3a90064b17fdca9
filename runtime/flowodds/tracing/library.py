"""Stand-ins for the builtins and the standard modules that workflows lean on."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from typing import Any

from flowodds.tracing import operators
from flowodds.tracing.calling import call, call_unknown, get_attribute, resolve, sort
from flowodds.tracing.containers import has_unknown_keys, items_of, set_item, unpack
from flowodds.tracing.path import Crash, Path
from flowodds.tracing.strings import to_text
from flowodds.tracing.values import (
    OPAQUE,
    SCALARS,
    Arguments,
    Defaults,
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
    one_of,
    type_name,
)

_ABSENT = object()
_PARSE_ODDS = 0.8


def stand_in(name: str, model: Callable[..., Any], fewest: int = 1, most: int = 1) -> Function:
    """Wrap `model(path, *arguments, options)`. A call of another shape yields an unknown value."""

    def invoke(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
        if not fewest <= len(arguments) <= most:
            return call_unknown(path, Unknown(), arguments, keywords)
        site = path.site
        try:
            result = model(path, *arguments, options=keywords)
        except Crash as crash:
            if name in ("map", "filter"):
                crash.lazy_site = site
            raise
        return path.lazy(result) if type(result) is Stream else result

    return Function(name, invoke)


def _len(path: Path, value: Any, options: Keywords) -> Any:
    if type(value) is list:
        return len(value)
    if isinstance(value, OPAQUE):
        return derived(path, value, odds=0.95)
    if isinstance(value, dict) and len(value) > 1 and has_unknown_keys(path, value):
        return derived(path, list(value), odds=0.95)
    if isinstance(value, list | tuple | dict | str | range | bytes) and type(value) is not Stream:
        return len(value)
    raise Crash("TypeError", f"{describe(value)} has no length", "wrong-type")


def _range(path: Path, *bounds: Any, options: Keywords) -> Any:
    if {*map(type, bounds)} == {int} and max(map(abs, bounds)) < 2**31 and bounds[2:] != (0,):
        return range(*bounds)
    path.guessed = True
    path.log.steering.update(index for index, _ in derived(path, bounds).sources)
    return [derived(path, bounds)]


def _enumerate(path: Path, values: Any, start: Any = 0, *, options: Keywords) -> Stream:
    start = options.get("start", start)
    return Stream(enumerate(items_of(path, values), start if type(start) is int else 0))


def _isinstance(path: Path, value: Any, kinds: Any, options: Keywords) -> Any:
    kinds = kinds if type(kinds) is tuple else (kinds,)
    path.allocate(len(kinds))
    if type(value) in (Unknown, Object) or not all(type(kind) is Function for kind in kinds):
        return derived(path, value)
    names = {kind.name for kind in kinds}
    if type(value) is Text and not value.is_str and names - {"Info", "tuple"}:
        return derived(path, value, odds=0.9 if "str" in names else 0.2)
    parents = {Message: "tuple", bool: "int", Tally: "Counter"}
    return type_name(value) in names or parents.get(type(value)) in names or "object" in names


def _getattr(path: Path, value: Any, name: Any, default: Any = _ABSENT, *, options: Keywords) -> Any:
    if type(name) is not str:
        return derived(path, value)
    try:
        return get_attribute(path, value, name)
    except Crash:
        if default is _ABSENT:
            raise
        return default


def _hasattr(path: Path, value: Any, name: Any, options: Keywords) -> Any:
    absent = Object("absent")
    found = _getattr(path, value, name, absent, options=options)
    return derived(path, value) if type(found) is Unknown else found is not absent


def _parser(name: str) -> Function:
    """`int`, `float` or `json.loads`, which raise on a reply that is not in the expected form."""

    def parse(path: Path, value: Any, options: Keywords) -> Any:
        if isinstance(value, Unknown) and value.sources:
            if not path.guards:
                path.warn("parses-reply", f"{name}() raises unless the reply has exactly the expected form")
            elif not path.decide(path.site, _PARSE_ODDS):
                raise Crash("ValueError", f"{name}() rejects the reply", sure=False)
        elif isinstance(value, list | tuple | dict) or value is None:
            raise Crash("TypeError", f"{name}() is given {describe(value)}", "wrong-type")
        elif name != "loads" and type(value) in SCALARS and (type(value) is not str or len(value) < 19):
            try:
                return int(value) if name == "int" else float(value)
            except (ValueError, OverflowError, TypeError):
                raise Crash("ValueError", f"{name}() is given something that is not a number") from None
        return derived(path, value, name)

    return stand_in(name, parse)


def _extreme(name: str) -> Function:
    def choose(path: Path, *values: Any, options: Keywords) -> Any:
        ordered = sort(path, values[0] if len(values) == 1 else values, options, reverse=name == "max")
        if ordered:
            return ordered[0]
        if "default" in options:
            return options["default"]
        raise Crash("ValueError", f"{name}() is given an empty sequence")

    return stand_in(name, choose, 1, 64)


def _sum(path: Path, values: Any, total: Any = 0, *, options: Keywords) -> Any:
    total = options.get("start", total)
    for value in items_of(path, values):
        total = operators.binary(path, ast.Add, total, value)
    return total


def _next(path: Path, values: Any, default: Any = _ABSENT, *, options: Keywords) -> Any:
    if type(values) is not Stream:
        return derived(path, values, "item")
    is_new = path.consume(values)
    if values:
        path.guessed |= (
            len(values) > 1 or not is_new
        )  # other consumers of an iterator do not use its items up
        return values.pop(0)
    if default is _ABSENT:
        raise Crash("StopIteration", "next() finds no matching item", sure=False)
    return default


def _iter(path: Path, values: Any, options: Keywords) -> Stream:
    path.guessed = True
    return Stream(items_of(path, values))


def _all(path: Path, values: Any, options: Keywords) -> Any:
    return operators.negate(operators.any_of(path, map(operators.negate, items_of(path, values))))


def _map(path: Path, function: Any, *columns: Any, options: Keywords) -> Stream:
    rows = zip(*(items_of(path, column) for column in columns), strict=False)
    return Stream(call(path, function, list(row), {}) for row in rows)


def _filter(path: Path, test: Any, values: Any, options: Keywords) -> Stream:
    site, items = path.site, items_of(path, values)
    tests = items if test is None else [call(path, test, [item], {}) for item in items]
    return Stream(item for item, kept in zip(items, tests, strict=True) if operators.truth(path, kept, site))


def _keyed(kind: type, count: Any) -> Callable[..., Any]:
    def build(path: Path, values: Any = (), *, options: Keywords) -> Any:
        result = kind()
        path.guessed |= bool(options)
        for item in items_of(path, values):
            set_item(path, result, item, count)
        return result

    return build


def _dict(path: Path, pairs: Any = (), *, options: Keywords) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    rows = list(pairs.items()) if isinstance(pairs, dict) else items_of(path, pairs)
    for row in [*rows, *options.items()]:
        key, value = unpack(path, row, 2, None)
        set_item(path, result, key, value)
    return result


def _str(path: Path, value: Any = "", *, options: Keywords) -> Any:
    text = to_text(path, value)
    return text.edited("str") if isinstance(text, Text) else text


def _choice(path: Path, values: Any, options: Keywords) -> Any:
    if items := items_of(path, values):
        return one_of(path, items, "random")
    raise Crash("IndexError", "choice() is given an empty sequence")


def _sample(path: Path, values: Any, count: Any = None, *, options: Keywords) -> list[Any]:
    count = options.get("k", count)
    path.guessed = True
    return items_of(path, values)[: count if type(count) is int else 1]


def _gather(path: Path, *work: Any, options: Keywords) -> Pending:
    path.guessed |= bool(options)  # return_exceptions hides failures

    def wait() -> list[Any]:
        try:
            return [resolve(item) for item in work]
        except Crash as crash:
            crash.sure &= not options
            raise

    return Pending(wait)


def _start(path: Path, work: Any, options: Keywords) -> Any:
    try:
        resolve(work)
    except Crash as crash:
        crash.sure = False  # it only surfaces if the task is awaited, and outside a try block
        raise
    return work


def _copy(path: Path, value: Any, options: Keywords) -> Any:
    if type(value) not in (list, dict):
        path.guessed |= isinstance(value, dict | Object)  # the "copy" is the original
        return value
    path.allocate(len(value))
    items = value.values() if type(value) is dict else value
    path.guessed |= any(isinstance(item, list | dict | Object) for item in items)  # deepcopy copies these too
    return value.copy()


def _table(*functions: Function) -> dict[str, Any]:
    return {function.name: function for function in functions}


_UNFOLLOWED = ("exec", "eval", "globals", "locals", "vars", "setattr", "__import__")


def _opaque(name: str) -> Function:
    def invoke(path: Path, arguments: Arguments, keywords: Keywords) -> Any:
        path.opaque = path.guessed = True
        return derived(path, arguments, name)

    return Function(name, invoke)


BUILTINS: dict[str, Any] = {
    **{name: Unknown() for name in dir(builtins) if name != "_"},
    **_table(*map(_opaque, _UNFOLLOWED)),
    **_table(
        Function("print", lambda *_: None),
        Function("object", lambda *_: Object("object")),
        stand_in("len", _len),
        stand_in("range", _range, 1, 3),
        stand_in("enumerate", _enumerate, 1, 2),
        stand_in(
            "zip", lambda p, *v, options: Stream(zip(*(items_of(p, x) for x in v), strict=False)), 0, 64
        ),
        stand_in("isinstance", _isinstance, 2, 2),
        stand_in("getattr", _getattr, 2, 3),
        stand_in("hasattr", _hasattr, 2, 2),
        stand_in("sorted", lambda path, values, options: sort(path, values, options)),
        stand_in("reversed", lambda path, values, options: Stream(items_of(path, values)[::-1])),
        stand_in("iter", _iter),
        stand_in("list", lambda path, values=(), *, options: items_of(path, values), 0),
        stand_in("tuple", lambda path, values=(), *, options: tuple(items_of(path, values)), 0),
        stand_in("set", _keyed(Set, None), 0),
        stand_in("dict", _dict, 0),
        stand_in("str", _str, 0),
        stand_in("bool", lambda path, value, options: operators.negate(operators.negate(value))),
        stand_in("any", lambda path, values, options: operators.any_of(path, items_of(path, values))),
        stand_in("all", _all),
        stand_in("sum", _sum, 1, 2),
        stand_in("next", _next, 1, 2),
        stand_in("map", _map, 2, 8),
        stand_in("filter", _filter, 2, 2),
        _parser("int"),
        _parser("float"),
        _extreme("max"),
        _extreme("min"),
    ),
}

_MODULES: dict[str, dict[str, Any]] = {
    "asyncio": _table(
        stand_in("gather", _gather, 0, 4096),
        stand_in("create_task", _start),
        stand_in("ensure_future", _start),
        stand_in("wait_for", lambda path, work, *_, options: work, 1, 2),
        stand_in("run", lambda path, work, options: resolve(work)),
        stand_in("as_completed", lambda path, work, options: Stream(items_of(path, work))),
    ),
    "collections": _table(
        stand_in("Counter", _keyed(Tally, Unknown()), 0),
        stand_in("OrderedDict", _dict, 0),
        stand_in("defaultdict", lambda path, make, options: Defaults(lambda _: call(path, make, [], {}))),
    ),
    "copy": _table(stand_in("copy", _copy), stand_in("deepcopy", _copy)),
    "json": _table(_parser("loads"), stand_in("dumps", _str)),
    "random": _table(stand_in("choice", _choice), stand_in("sample", _sample, 1, 2)),
}


def standard_module(name: str) -> Object:
    """A fresh module object, so that one candidate's assignments never reach another."""
    return Object(name, dict(_MODULES.get(name, ())))
