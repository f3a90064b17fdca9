"""Building strings out of fixed wording and replies."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable
from typing import Any

from flowodds.tracing.path import Crash, Path
from flowodds.tracing.record import TASK, Source
from flowodds.tracing.values import (
    SCALARS,
    Arguments,
    Keywords,
    Text,
    Unknown,
    derived,
    describe,
    distinct,
    leaves,
    sources_of,
    with_edit,
)

_FIELD_NAME = re.compile(r"[^.\[]*")
_PERCENT_SLOT = re.compile(r"%(?:\((\w+)\))?[-+#\d.]{0,9}([a-z%])")
_PREDICATES = frozenset({"startswith", "endswith"} | {name for name in dir(str) if name.startswith("is")})
_SPLITTERS = frozenset({"split", "rsplit", "splitlines", "partition", "rpartition"})
_SEARCHES = frozenset({"count", "find", "rfind", "index", "rindex"})
_REWRITES = frozenset(
    {"capitalize", "casefold", "lower", "lstrip", "removeprefix", "removesuffix", "replace", "rstrip"}
    | {"strip", "swapcase", "title", "upper"}
)
# Only these run on real strings: their output cannot be much longer than their input.
_COMPUTED = _PREDICATES | _SPLITTERS | _SEARCHES | _REWRITES
METHOD_NAMES = frozenset(name for name in dir(str) if not name.startswith("_"))


def to_text(path: Path, value: Any) -> str | Text:
    """`str(value)`."""
    kind = type(value)
    if kind is str or kind is Text:
        return value
    if kind in SCALARS:
        return str(value) if kind is not int or value.bit_length() < 256 else Text("{value}", ())
    if kind is Unknown:
        slot = "{value}"
        if path.is_plain and value.sources:
            slot = "{task}" if value.sources == (TASK,) else "{reply}"
        return Text(slot, value.sources, value.edits)
    parts = [
        to_text(path, leaf) if isinstance(leaf, Unknown) or type(leaf) in SCALARS else "object"
        for leaf in leaves(path, value)
    ]
    if path.is_plain:
        parts = [piece for part in parts for piece in (", ", part)][1:]
    inner = concatenate(path, ["[", *parts, "]"])
    template = inner if isinstance(inner, str) else inner.template
    return Text(template, sources_of(path, inner), ("repr",), composed=True)


def wording(path: Path, value: Any) -> str:
    """`str(value)`, with a slot for each part that is not fixed."""
    if type(value) is str:
        return value
    text = to_text(path, value)
    return text if isinstance(text, str) else text.template


def roughly(text: str | Text) -> Text:
    """Mark wording that was not computed exactly, so that it is never trusted as a key."""
    return Text(text, ()) if isinstance(text, str) else text


def concatenate(path: Path, parts: Iterable[str | Text]) -> str | Text:
    pieces: list[str] = []
    texts: list[Text] = []
    length = 0
    for part in parts:
        if isinstance(part, Text):
            texts.append(part)
            part = part.template
        pieces.append(part)
        length += len(part)
    path.allocate_text(length)
    template = "".join(pieces)
    if not texts:
        return template
    first = texts[0]
    if len(texts) == 1:
        composed = first.composed or template.strip() != first.template.strip()
        return Text(template, first.sources, first.edits, composed)
    sources: list[Source] = []
    edits = first.edits
    for text in texts:
        sources += text.sources
        if "repr" in text.edits:
            edits = with_edit(first.edits, "repr")
    path.spend(len(sources) // 4)
    return Text(template, distinct(sources), edits, composed=True)


def join(path: Path, separator: str | Text, items: Iterable[Any]) -> str | Text:
    parts: list[str | Text] = []
    for item in items:
        if not isinstance(item, (str, Unknown)):
            raise Crash("TypeError", f"join() takes strings, but is given {describe(item)}", "wrong-type")
        parts += (separator, to_text(path, item))
    path.allocate(len(parts) // 2)
    return concatenate(path, parts[1:])


def fill(path: Path, template: str | Text, arguments: Arguments, keywords: Keywords) -> str | Text:
    """`template.format(...)`. Format specifications are ignored."""
    if isinstance(template, Text):
        return concatenate(path, [template, *(to_text(path, v) for v in (*arguments, *keywords.values()))])
    path.allocate_text(len(template))
    parts: list[str | Text] = []
    position = 0
    try:
        for literal, field, specification, conversion in string.Formatter().parse(template):
            path.spend()
            parts.append(literal)
            if field is None:
                continue
            name = _FIELD_NAME.findall(field)[0]
            if name and not name.isdecimal():
                value = keywords[name] if path.spread is None else keywords.get(name, path.spread)
            else:
                value = arguments[int(name) if name else position]
                position += 1
            text = to_text(path, value if name == field else derived(path, value))
            parts.append(roughly(text) if specification or conversion else text)
    except (LookupError, ValueError) as error:
        reason = "the text has braces that format() is given no value for"
        raise Crash(type(error).__name__, reason, "bad-format") from None
    return concatenate(path, parts)


def interpolate(path: Path, template: str, values: Any) -> Text:
    """`template % values`. Widths and precisions are ignored."""
    path.allocate_text(len(template))
    pieces = _PERCENT_SLOT.split(template)
    path.allocate(len(pieces))
    waiting = list(values) if type(values) is tuple else [values]
    parts = [pieces[0]]
    for name, kind, literal in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        if kind == "%":
            value: Any = "%"
        elif name and isinstance(values, dict):
            value = values.get(name, Unknown())
        else:
            value = waiting.pop(0) if waiting and not name else derived(path, values)
        parts += (to_text(path, value), literal)
    return roughly(concatenate(path, parts))


def call_method(path: Path, text: str | Text, name: str, arguments: Arguments, keywords: Keywords) -> Any:
    if name == "format":
        return fill(path, text, arguments, keywords)
    given = [*arguments, *keywords.values()]
    if isinstance(text, str):
        if name in _COMPUTED and SCALARS.issuperset(map(type, given)):
            return _compute(path, text, name, arguments, keywords)
        text = Text(text, sources_of(path, given), composed=True)
    elif not text.is_str:
        path.warn("assumes-string", f"{name}() fails if the reply is a JSON number, list or object")
    if name in _PREDICATES:
        return derived(path, text, odds=0.7 if name.startswith("is") else 0.4)
    if name in _SPLITTERS or name in _SEARCHES:
        return derived(path, text, "split" if name in _SPLITTERS else "search")
    return derived(path, text, name) if name == "encode" else text.edited(name)


def _compute(path: Path, text: str, name: str, arguments: Arguments, keywords: Keywords) -> Any:
    longest = max((len(a) for a in (*arguments, *keywords.values()) if type(a) is str), default=0)
    path.allocate_text(len(text) + longest)
    if "strip" in name or name.startswith("r"):  # these searches can take quadratic time
        path.spend(len(text) * longest // 65536)
    if name == "replace" and len(arguments) >= 2 and type(arguments[0]) is type(arguments[1]) is str:
        path.allocate_text(len(text) + text.count(arguments[0]) * len(arguments[1]))
    try:
        result = getattr(text, name)(*arguments, **keywords)
    except (TypeError, ValueError, OverflowError) as error:
        raise Crash(type(error).__name__, f"{name}() rejects its arguments", "wrong-arguments") from None
    if isinstance(result, list):
        path.allocate(len(result))
    return result
