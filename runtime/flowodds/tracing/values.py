"""The values a traced program handles.

Numbers, strings, lists, tuples and dicts are Python's own. The classes here stand for everything
else, so that a candidate never gets hold of a real module, class or function.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from flowodds.tracing.path import MAX_DEPTH, Bound, Crash, Path
from flowodds.tracing.record import Source

Arguments = list[Any]
Keywords = dict[str, Any]
Invoke = Callable[[Path, Arguments, Keywords], Any]
Binding = Literal["method", "classmethod", "property"] | None
SCALARS = frozenset({str, int, float, bool, type(None), bytes, complex})
# For `isinstance` in hot code, where `list | tuple` would build a new union each time.
SEQUENCES = (list, tuple)
INDEXED = (list, tuple, str, range)
_MAX_EDITS = 6


class Unknown:
    """A value that is only known to depend on `sources`. `odds` is the chance that it is truthy."""

    __slots__ = ("edits", "odds", "sources")

    def __init__(
        self, sources: tuple[Source, ...] = (), edits: tuple[str, ...] = (), odds: float = 0.6
    ) -> None:
        self.sources, self.edits, self.odds = sources, edits, odds


class Text(Unknown):
    """A reply or the task, alone or `composed` with other wording.

    A JSON-mode reply is usually a string but may be any JSON value; `is_str` is False for those.
    """

    __slots__ = ("composed", "is_str", "template")

    def __init__(
        self,
        template: str,
        sources: tuple[Source, ...],
        edits: tuple[str, ...] = (),
        composed: bool = False,
        is_str: bool = True,
    ) -> None:
        self.sources, self.edits, self.odds = sources, edits, 0.95
        self.template, self.composed, self.is_str = template, composed, is_str

    def edited(self, edit: str) -> Text:
        return Text(self.template, self.sources, with_edit(self.edits, edit), self.composed)


class Message(NamedTuple):
    """ADAS's `Info`."""

    name: Any
    author: Any
    content: Any
    iteration_idx: Any


class Set(dict[Any, None]):
    """A set that keeps insertion order, so that traces do not depend on hash seeds."""


class Tally(dict[Any, Any]):
    """`collections.Counter`."""


class Defaults(dict[Any, Any]):
    """A dict that makes missing entries with `fill(key)`."""

    def __init__(self, fill: Callable[[Any], Any]) -> None:
        self.fill = fill


class Stream(list[Any]):
    """A generator or iterator, evaluated eagerly."""


class Object:
    """A module, class or instance. An `open` one may have attributes that the tracer cannot see."""

    __slots__ = ("attributes", "missing", "name", "open")

    def __init__(
        self,
        name: str,
        attributes: dict[str, Any] | None = None,
        *,
        open: bool = True,
        missing: Callable[[Path, str], Any] | None = None,
    ) -> None:
        self.name, self.open, self.missing = name, open, missing
        self.attributes = {} if attributes is None else attributes


class Function:
    """Anything callable. `binds` says what a lookup on an instance makes of it, if anything."""

    __slots__ = ("binds", "invoke", "name")

    def __init__(self, name: str, invoke: Invoke, binds: Binding = None) -> None:
        self.name, self.invoke, self.binds = name, invoke, binds


class Pending:
    """An awaitable. Its work is done the first time it is awaited."""

    __slots__ = ("_value", "_work")

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work: Callable[[], Any] | None = work
        self._value: Any = None

    def result(self) -> Any:
        if self._work is not None:
            work, self._work = self._work, None
            self._value = work()
        return self._value


OPAQUE = (Unknown, Object)
_ATOMS = SCALARS | {Unknown, Text}


def with_edit(edits: tuple[str, ...], edit: str) -> tuple[str, ...]:
    return edits if edit in edits or len(edits) >= _MAX_EDITS else (*edits, edit)


def distinct(items: list[Any]) -> tuple[Any, ...]:
    """In order of first sight. Most lists have no repeats, and a set tells that fastest."""
    return tuple(items if len(items) < 2 or len({*items}) == len(items) else dict.fromkeys(items))


def leaves(path: Path, value: Any) -> list[Any]:
    """Everything inside nested containers. Cyclic and exponentially shared ones run into the step bound."""
    found, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        kind = type(item)
        if kind in _ATOMS:
            found.append(item)
        elif kind is Message:
            path.spend()
            waiting.append(item.content)
        elif isinstance(item, SEQUENCES):
            path.spend(1 + len(item))
            waiting += item[::-1]
        elif isinstance(item, dict):
            path.spend(1 + len(item))
            waiting.extend(reversed(item.values()))
            waiting.extend(reversed(item))
        else:
            found.append(item)
    return found


def sources_of(path: Path, value: Any) -> tuple[Source, ...]:
    if isinstance(value, Unknown):
        return value.sources
    if type(value) in SCALARS:
        return ()
    sources: list[Source] = []
    for leaf in leaves(path, value):
        if type(leaf) is Text or type(leaf) is Unknown:
            sources += leaf.sources
    path.spend(len(sources) // 4)
    return distinct(sources)


def derived(path: Path, value: Any, edit: str = "", odds: float = 0.6) -> Unknown:
    """An unknown value computed from `value`."""
    if isinstance(value, Unknown):
        return Unknown(value.sources, with_edit(value.edits, edit) if edit else value.edits, odds)
    return Unknown(sources_of(path, value), (edit,) if edit else (), odds)


def one_of(path: Path, options: Iterable[Any], edit: str, depth: int = 0) -> Any:
    """A stand-in for whichever of the options a reply would select."""
    options = list(options)
    path.allocate(len(options))
    if depth > MAX_DEPTH:
        raise Bound(f"{MAX_DEPTH} levels of nesting")
    first = options[0]
    kind = type(first)
    for option in options:
        if option is not first and not (kind in SCALARS and type(option) is kind and option == first):
            break
    else:
        return first
    path.guessed = True
    kinds = set(map(type, options))
    if kinds - SCALARS == {Text}:
        texts = [option for option in options if type(option) is Text]
        merged = Text(texts[0].template, sources_of(path, texts), with_edit(texts[0].edits, edit))
        for text in texts:
            merged.composed |= text.composed
            merged.is_str &= text.is_str
        return merged
    if len(kinds) == 1:
        if kind in (Function, Object, str):
            return first if kind is not str else Text(first, ())
        if kind in (Message, tuple, list) and all(len(option) == len(first) for option in options):
            items = [one_of(path, column, edit, depth + 1) for column in zip(*options, strict=True)]
            return Message(*items) if kind is Message else kind(items)
        if kind is dict and all(type(key) is str and all(key in o for o in options) for key in first):
            return {key: one_of(path, [o[key] for o in options], edit, depth + 1) for key in first}
    return derived(path, options, edit)


def as_key(path: Path, value: Any) -> Any:
    """Check that hashing `value` is legal and cheap."""
    if type(value) in SCALARS:
        return value
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, tuple):
            path.spend(1 + 8 * len(item))
            waiting.extend(item)
        elif isinstance(item, Unknown):
            path.guessed = True  # real replies may be equal, while stand-ins never are
        elif isinstance(item, list | dict):
            raise Crash("TypeError", f"{describe(item)} cannot be a key or a member of a set", "wrong-type")
    return value


def type_name(value: Any) -> str:
    kind = type(value)
    return _TYPE_NAMES.get(kind) or (value.name if kind is Object else kind.__name__)


def describe(value: Any) -> str:
    name = type_name(value)
    return "None" if value is None else f"{'an' if name[:1].lower() in 'aeiou' else 'a'} {name}"


_TYPE_NAMES: dict[type, str] = {
    Text: "str",
    Message: "Info",
    Set: "set",
    Tally: "dict",
    Defaults: "dict",
    Stream: "generator",
    Function: "function",
    Pending: "coroutine that was never awaited",
    Unknown: "value",
}
