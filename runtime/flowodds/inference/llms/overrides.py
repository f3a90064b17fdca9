"""Read and check the entries that a user adds to the table."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from flowodds.errors import InputError
from flowodds.readers.files.decoding import read_text
from flowodds.readers.files.fields import FieldNames, parse_cost
from flowodds.readers.files.paths import display_name, existing_path, file_type
from flowodds.readers.files.records import RECORD_TYPES, iter_records, json_records, located
from flowodds.readers.files.tables import find_table

Overrides = dict[str, dict[str, Any]]
OverrideSource = str | os.PathLike[str] | Mapping[str, Mapping[str, Any]]

_NAME_FIELDS = ("name", "model", "llm")
_VALUE_FIELDS = ("ability", "spread", "usd_in", "usd_out", "like")
_FIELDS = FieldNames(*_NAME_FIELDS, *_VALUE_FIELDS)
_PRICE = re.compile("price|cost|usd", re.IGNORECASE)
_WANTED = "ability, spread, usd_in, usd_out or like"
# Wide enough for any model, and narrow enough to catch an accuracy or an Arena rating.
_ABILITY_RANGE = (10, 300)

_Row = tuple[str, Any, bool]
"""A place, the record there, and whether a comma in its numbers is surely the decimal mark."""


def read_overrides(source: OverrideSource) -> Overrides:
    rows = _named_rows("llms", source) if isinstance(source, Mapping) else _file_rows(source)
    overrides: Overrides = {}
    spellings: dict[str, str] = {}
    for place, record, decimal_comma in rows:
        try:
            name, values = _entry(record, decimal_comma)
            if overrides.setdefault(spellings.setdefault(name.casefold(), name), values) != values:
                raise InputError(f"{name!r} is given twice, with different values; keep one")
        except InputError as error:
            raise located(place, error) from None
    return overrides


def _file_rows(source: str | os.PathLike[str]) -> Iterator[_Row]:
    path = existing_path(source)
    name = display_name(path)
    if file_type(path) in RECORD_TYPES:
        records = iter_records(path)
    elif (text := read_text(path).rstrip("\x1a")).lstrip().startswith(("{", "[")):
        records = (record for record in json_records(io.StringIO(text), name))
    else:
        table = find_table(text, name, _FIELDS, lambda columns: not set(_NAME_FIELDS).isdisjoint(columns))
        if table is None:
            raise InputError(f"{name}: no header row; it needs a column 'name', and one of {_WANTED}")
        yield from ((f"{name}, line {line}", row, table.delimiter == ";") for line, row in table.records())
        return
    for place, record in records:
        if isinstance(record, dict) and not any(_FIELDS.spell(key) in _FIELDS for key in record):
            yield from _named_rows(place, record)
        else:
            yield place, record, False


def _named_rows(place: str, entries: Mapping[str, Any]) -> Iterator[_Row]:
    for name, values in entries.items():
        if isinstance(values, list) and len(entries) == 1:
            yield from ((f"{place}, entry {number}", item, False) for number, item in enumerate(values, 1))
        else:
            record = {**values, "name": name} if isinstance(values, Mapping) else values
            yield f"{place}, entry {name!r}", record, False


def _entry(record: Any, decimal_comma: bool) -> tuple[str, dict[str, Any]]:
    if not isinstance(record, Mapping):
        raise InputError(f"expected an object with {_WANTED}, not {type(record).__name__}")
    fields = _FIELDS.respell({str(key): value for key, value in record.items()})
    fields = {key: value for key, value in fields.items() if value is not None and str(value).strip()}
    for key in fields:
        # Other fields are the user's notes, unless they look like an attempt at one of ours.
        if key not in _FIELDS and (
            _PRICE.search(key) or get_close_matches(key.lower(), _VALUE_FIELDS, 1, 0.8)
        ):
            raise InputError(f"unknown field {key!r}; use {_WANTED}")
    name = _model_name(next((fields[key] for key in _NAME_FIELDS if key in fields), None), "name")
    values: dict[str, Any] = {}
    for key in (key for key in _VALUE_FIELDS if key in fields):
        value = _model_name(fields[key], key) if key == "like" else _number(fields[key], key, decimal_comma)
        if value is not None:
            values[key] = value
    if not values:
        raise InputError(f"{name!r} sets nothing; give it {_WANTED}")
    low, high = _ABILITY_RANGE
    if not low <= values.get("ability", low) <= high:
        raise InputError(
            f"the ability {values['ability']:g} is not between {low} and {high}; "
            "on this scale Claude 3.5 Sonnet is 130 and GPT-5 is 150"
        )
    return name, values


def _model_name(value: Any, field: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{field!r} must be a model's name" + ("" if value is None else f", not {value!r}"))
    return value.strip()


def _number(value: Any, field: str, decimal_comma: bool) -> float | None:
    if isinstance(value, bool) or "%" in str(value):
        raise InputError(f"the {field} {value!r} is not a number")
    if isinstance(value, str) and ("€" in value or "£" in value):
        raise InputError(f"the {field} {value!r} is not in US dollars")
    try:
        return parse_cost(value, decimal_comma=decimal_comma)
    except OverflowError:
        raise InputError(f"the {field} is too large") from None
    except InputError as error:
        raise InputError(str(error).replace("the cost", f"the {field}", 1)) from None
