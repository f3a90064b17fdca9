"""Iterating, indexing and calling methods on traced containers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from flowodds.tracing.path import Crash, Path
from flowodds.tracing.values import (
    INDEXED,
    OPAQUE,
    SCALARS,
    Arguments,
    Defaults,
    Message,
    Set,
    Stream,
    Tally,
    Text,
    Unknown,
    as_key,
    derived,
    describe,
    one_of,
    with_edit,
)


def iterate(path: Path, value: Any) -> Iterable[Any]:
    """The items of `value`. One item stands for all those of an unknown value."""
    if isinstance(value, INDEXED):
        if not (path.unconsumed and path.consume(value)) and type(value) is Stream:
            path.guessed = True  # an earlier use may have emptied it
        return value
    if isinstance(value, dict):
        path.allocate(len(value))
        return list(value)
    if isinstance(value, OPAQUE):
        path.guessed = True
        return [derived(path, value, "item")]
    raise Crash("TypeError", f"{describe(value)} cannot be iterated", "wrong-type")


def items_of(path: Path, value: Any) -> list[Any]:
    items: Any = value if type(value) is list and not path.unconsumed else iterate(path, value)
    path.allocate(len(items))
    return [*items]


def unpack(path: Path, value: Any, count: int, star: int | None) -> list[Any]:
    if type(value) is not list and isinstance(value, OPAQUE):
        return [derived(path, value, "item") for _ in range(count)]
    items = items_of(path, value)
    if star is None and len(items) == count:
        return items
    if star is not None and len(items) >= count - 1:
        end = len(items) - (count - star - 1)
        return [*items[:star], items[star:end], *items[end:]]
    message = f"{describe(value)} of {len(items)} is unpacked into {count} names"
    raise Crash("ValueError", message, "wrong-unpacking")


def get_item(path: Path, value: Any, key: Any) -> Any:
    if type(value) is list and type(key) is int and 0 <= key < len(value):
        return value[key]
    if isinstance(value, INDEXED) and type(value) is not Stream:
        return _index(path, value, key)
    if isinstance(value, dict) and type(value) is not Set:
        return _look_up(path, value, key)
    if type(value) is Text:
        if type(key) is slice:
            return value.edited("slice")
        if type(key) is str and value.is_str:
            raise Crash("TypeError", f"a string is indexed with {key[:40]!r}", "wrong-type")
        return derived(path, value, "key" if type(key) is str else "character")
    if type(value) is Unknown and value.edits[-1:] == ("split",) and type(key) is int:
        return Text("{part}", value.sources, with_edit(value.edits, "item"))
    if isinstance(value, OPAQUE):
        return derived(path, value, "item")
    raise Crash("TypeError", f"{describe(value)} cannot be indexed", "wrong-type")


def _index(path: Path, sequence: Any, key: Any) -> Any:
    if type(key) is slice:
        if not all(type(end) in (int, bool, type(None)) for end in (key.start, key.stop, key.step)):
            path.guessed = True
            key = slice(None)
        if key.step == 0:
            raise Crash("ValueError", "a slice has a step of zero")
        (path.allocate_text if type(sequence) is str else path.allocate)(len(sequence))
        return sequence[key]
    if not isinstance(key, (int, Unknown)):
        message = f"{describe(sequence)} is indexed with {describe(key)}"
        raise Crash("TypeError", message, "wrong-type")
    if isinstance(key, Unknown) and sequence:
        path.log.steering.update(index for index, _ in key.sources)
        return one_of(path, items_of(path, sequence), "choice")
    if isinstance(key, Unknown) or not -len(sequence) <= key < len(sequence):
        raise Crash(
            "IndexError", f"an index is past the end of {describe(sequence)} of {len(sequence)}", "bad-index"
        )
    return sequence[key]


def _look_up(path: Path, mapping: dict[Any, Any], key: Any) -> Any:
    if type(key) is slice:
        raise Crash("TypeError", "a dict is sliced", "wrong-type")
    if as_key(path, key) in mapping:
        return mapping[key]
    if isinstance(mapping, Defaults):
        mapping[key] = value = mapping.fill(key)
        return value
    if mapping and (type(key) not in SCALARS or has_unknown_keys(path, mapping)):
        return one_of(path, mapping.values(), "choice")
    if type(mapping) is Tally:
        return 0
    shown = repr(key[:40]) if type(key) is str else "that is looked up"
    raise Crash("KeyError", f"there is no key {shown}", "bad-index")


def has_unknown_keys(path: Path, mapping: dict[Any, Any]) -> bool:
    path.spend(len(mapping) // 4)
    return not SCALARS.issuperset(map(type, mapping))


def set_item(path: Path, container: Any, key: Any, value: Any) -> None:
    if isinstance(container, dict) and type(key) is not slice:
        path.allocate(len(container) + 1)
        if key is not None and type(key) not in SCALARS and type(value) in (int, float):
            value = derived(path, key)  # a count or a weight, which equal replies would have added to
        container[as_key(path, key)] = value
    elif type(container) is list and type(key) is int:
        _index(path, container, key)
        container[key] = value
    elif isinstance(container, list):
        path.guessed = True
        container[-1:] = items_of(path, value) if type(key) is slice else [value]
    elif isinstance(container, tuple | str) or type(container) in SCALARS:
        raise Crash("TypeError", f"{describe(container)} cannot be assigned into", "wrong-type")


def call_list_method(path: Path, items: list[Any], name: str, arguments: Arguments) -> Any:
    if name in ("append", "extend"):
        if len(arguments) != 1:
            raise Crash("TypeError", f"{name}() takes one argument", "wrong-arguments")
        added = arguments if name == "append" else items_of(path, arguments[0])
        path.allocate(len(items) + len(added))
        items.extend(added)
    elif name == "insert" and len(arguments) == 2:
        path.allocate(len(items) + 1)
        position = arguments[0] if type(arguments[0]) is int else 0
        items.insert(max(-len(items), min(position, len(items))), arguments[1])
    elif name == "pop":
        position = arguments[0] if arguments else -1
        item = _index(path, items, position)
        if items:
            items.pop(position if type(position) is int else -1)
        return item
    elif name == "copy":
        return items_of(path, items)
    elif name == "reverse":
        items[:] = items_of(path, items)[::-1]
    elif name == "clear":
        items.clear()
    elif name == "remove":
        path.guessed = True
        position = (
            next((i for i, item in enumerate(items_of(path, items)) if item is arguments[0]), 0)
            if arguments
            else 0
        )
        del items[position : position + 1]
    else:
        return derived(path, [items, arguments])
    return None


def call_dict_method(path: Path, mapping: dict[Any, Any], name: str, arguments: Arguments) -> Any:
    if name in ("keys", "values", "items"):
        path.allocate(len(mapping))
        return path.lazy(list(getattr(mapping, name)()))
    if name == "most_common":
        limit = arguments[0] if arguments and type(arguments[0]) is int else len(mapping)
        winner = one_of(path, mapping, "vote") if mapping else None
        return [(winner, derived(path, mapping))] * min(limit, len(mapping)) if limit > 0 else []
    if name in ("get", "pop", "setdefault") and arguments:
        key, default = as_key(path, arguments[0]), arguments[1] if len(arguments) > 1 else None
        if key in mapping:
            return mapping.pop(key) if name == "pop" else mapping[key]
        if name == "setdefault":
            set_item(path, mapping, key, default)
        elif mapping and (type(key) not in SCALARS or has_unknown_keys(path, mapping)):
            return one_of(path, mapping.values(), "choice")
        elif isinstance(mapping, Defaults) and not mapping:
            return derived(path, mapping)
        return default
    if name == "add" and arguments:
        set_item(path, mapping, arguments[0], None)
    elif name == "update" and arguments:
        other = arguments[0]
        if isinstance(other, dict) or type(mapping) in (Set, Tally):
            for key in items_of(path, other):
                set_item(path, mapping, key, other[key] if isinstance(other, dict) else Unknown())
        else:
            set_item(path, mapping, derived(path, other), derived(path, other))
    elif name == "copy":
        path.allocate(len(mapping))
        twin = Defaults(mapping.fill) if isinstance(mapping, Defaults) else type(mapping)()
        twin.update(mapping)
        return twin
    elif name == "clear":
        mapping.clear()
    elif name == "pop" and mapping:
        return mapping.popitem()[0]
    else:
        path.guessed = True
        return derived(path, [mapping, arguments])
    return None


def replace_fields(message: Message, changes: dict[str, Any]) -> Message:
    if not changes.keys() <= set(Message._fields):
        raise Crash("ValueError", "_replace() names a field that Info lacks", "wrong-arguments")
    return message._replace(**changes)
