"""The keys by which a journal knows candidates and tasks."""

from __future__ import annotations

import json
from typing import Any

from flowodds.digest import digest
from flowodds.storage.fingerprint import Unidentifiable, fingerprint
from flowodds.task import Task
from flowodds.workflow import Workflow


def content_key(item: Any, classes: dict[type, str] | None = None) -> str:
    """A key that names the same candidate or task in another process. Raises `Unidentifiable`."""
    if isinstance(item, Workflow):
        # Converters put here a digest of all that the graph view leaves out.
        if item.extra.get("fingerprint", "") is None:
            raise Unidentifiable(f"its {item.extra.get('framework')} source could not be read")
        return digest(item.key, _data_key(item.extra, classes)) if item.extra else item.key
    if isinstance(item, Task):
        # Corrected reference answers must not be met with the old scores.
        return digest(item.id, item.text, "" if item.data is None else _data_key(item.data, classes))
    if _is_plain(item) and (text := _as_json(item)) is not None:
        return digest(text)
    try:
        if _is_blank(item):
            raise Unidentifiable("it holds nothing that tells it from another")
        return fingerprint(item, classes)
    except Unidentifiable:
        if (key := _key_by_id(item)) is None:
            raise
        return key


def identify(item: Any) -> str | None:
    """`content_key`, or None for what cannot be identified."""
    try:
        return content_key(item)
    except Unidentifiable:
        return None


def version_1_key(item: Any) -> str | None:
    """The key in a version 1 journal, where None meant the item's position. This must never change."""
    if isinstance(item, Workflow):
        return item.key
    if isinstance(item, Task):
        data = None if item.data is None else _as_json(item.data)
        return digest(item.id, item.text, data or "")
    if (text := _as_json(item)) is not None:
        return digest(text)
    if (key := _key_by_id(item)) is not None:
        return key
    shown = repr(item)
    return None if " at 0x" in shown or "{" in shown else digest(shown)


def _key_by_id(item: Any) -> str | None:
    name = getattr(item, "id", None)
    return digest(type(item).__name__, str(name)) if isinstance(name, str | int) else None


def _data_key(data: Any, classes: dict[type, str] | None) -> str:
    return (_is_plain(data) and _as_json(data)) or fingerprint(data, classes)


def _is_plain(value: Any) -> bool:
    """JSON would drop the class and attributes of a subclass, such as a named tuple."""
    try:
        if type(value) is dict:
            return all(map(_is_plain, value.values()))
        if type(value) in (list, tuple):
            return all(map(_is_plain, value))
    except RecursionError:
        return False
    return value is None or type(value) in (str, int, float, bool)


def _is_blank(item: Any) -> bool:
    """Whether only its address sets it apart, as with `object()`."""
    return (
        type(item).__eq__ is object.__eq__
        and not callable(item)
        and all(name.startswith("__") for name in dir(item))
    )


def _as_json(value: Any) -> str | None:
    try:
        return json.dumps(value, sort_keys=True)
    except (TypeError, ValueError):
        return None
