"""A stream of records from JSON, JSON Lines or Parquet, in constant memory."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from flowodds import limits
from flowodds.errors import InputError, LimitError, MissingExtraError
from flowodds.readers.files.blocks import BLOCK
from flowodds.readers.files.decoding import open_text
from flowodds.readers.files.json_stream import CUT_SHORT, Keys, Read, iter_values
from flowodds.readers.files.paths import STDIN, display_name, file_type

Record = tuple[str, Any]
"""Where a value stands, such as "runs.jsonl, line 3", and the value."""
OnRefused = Callable[[InputError], None]

JSON_TYPES = (".json", ".jsonl", ".ndjson")
RECORD_TYPES = (*JSON_TYPES, ".parquet")

_WRAPPERS = ("workflows", "candidates", "tasks", "questions", "problems", "examples", "data", "rows")
_OF_A_RECORD = frozenset(("code", "text", "question", "problem", "prompt", "task", "input"))
_SURELY_WRAPPED = 5000
_BLANK = " \t\n\x0b\x0c\xa0\ufeff\x1a"
_PYTHON_SOURCE = re.compile(r"(?:async def|def|class|import|from) ")
_DECODER = json.JSONDecoder(strict=False)
_PARQUET_BATCH_ROWS = 256


def refuse(error: InputError) -> None:
    raise error


def located(place: str, error: InputError) -> InputError:
    """The same kind of error, with its place in front."""
    return type(error)(f"{place}: {error}")


def iter_records(path: Path, on_refused: OnRefused = refuse) -> Generator[Record, None, None]:
    """A bad line of JSON Lines goes to `on_refused`. Damage to any other file raises."""
    if file_type(path) == ".parquet":
        yield from _parquet_rows(path)
        return
    with open_text(path) as stream:
        yield from json_records(stream, display_name(path), on_refused)


def json_records(stream: TextIO, name: str, on_refused: OnRefused = refuse) -> Iterator[Record]:
    head = stream.read(BLOCK)
    if head.lstrip().startswith("["):
        yield from _document_records(_resumed(head, stream), name)
        return
    head += stream.readline(limits.MAX_LINE_CHARACTERS + 1)
    filled = [line for line in head.split("\n") if line and not line.isspace()]
    if not filled:
        raise InputError(f"{name}: the file is empty")
    if name == display_name(STDIN) and _PYTHON_SOURCE.match(filled[0]):
        raise InputError(f"{name}: this is Python, and only JSON is read here; give the file's path instead")
    if not _is_json_lines(filled):
        del filled
        yield from _document_records(_resumed(head, stream), name)
        return
    for number, line in _lines(head, stream):
        try:
            value = decode_json(line.strip().strip("\ufeff\x1a"), most_characters=limits.MAX_LINE_CHARACTERS)
        except InputError as error:
            on_refused(located(f"{name}, line {number}", error))
        else:
            yield from _unwrapped(value, f"{name}, line {number}", name)


def decode_json(text: str, *, most_characters: int = limits.MAX_RECORD_BYTES) -> Any:
    """One value from a text that is in memory already. Errors name no place."""
    if len(text) > most_characters:
        raise LimitError(limits.LINE_TOO_LONG)
    try:
        if len(text) > limits.MAX_RECORD_VALUES // 2 and _count_values(text) > limits.MAX_RECORD_VALUES:
            raise LimitError(limits.TOO_MANY_VALUES)
        value = _DECODER.decode(text)
    except RecursionError:
        raise LimitError(limits.NESTED_TOO_DEEPLY) from None
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or not text[error.pos :].strip():
            raise InputError(CUT_SHORT) from None
        near = text[error.pos : error.pos + 20]
        raise InputError(f"not valid JSON ({error.msg.lower()}, at {near!r})") from None
    except LimitError:
        raise
    except ValueError:
        raise InputError("the JSON holds a number that is too long") from None
    if text.count("[") + text.count("{") > limits.MAX_NESTING and _is_too_deep(value):
        raise LimitError(limits.NESTED_TOO_DEEPLY)
    return value


def _count_values(text: str) -> int:
    """Before parsing, as a line of 30 MB can take gigabytes as values."""
    parts = text.replace("\\\\", "").replace('\\"', "").split('"', 4 * limits.MAX_RECORD_VALUES)
    between = "".join(parts[::2])
    return between.count(",") + (limits.VALUES_OF_A_LIST - 1) * (between.count("[") + between.count("{"))


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.MAX_NESTING):
        items = chain.from_iterable(item.values() if type(item) is dict else item for item in level)
        if not (level := [item for item in items if type(item) in (dict, list)]):
            return False
    return True


def _resumed(head: str, stream: TextIO) -> Read:
    """Reads what was looked at already and then the rest, because a pipe cannot seek."""
    position = 0

    def read(size: int) -> str:
        nonlocal position
        position += size
        return head[position - size : position] or stream.read(size)

    return read


def _lines(block: str, stream: TextIO) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers. Of an overlong line, only enough to tell that it is."""
    number = 1
    while block:
        if not block.isspace():
            lines = enumerate(block.split("\n"), number)
            yield from ((at, line) for at, line in lines if line.strip(_BLANK))
        number += block.count("\n")
        if not block.endswith("\n"):
            number += 1
            while block and not block.endswith("\n"):
                block = stream.readline(BLOCK)
        block = stream.read(BLOCK) + stream.readline(limits.MAX_LINE_CHARACTERS + 1)


def _is_json_lines(lines: list[str]) -> bool:
    """The first line is a whole value, or it is damaged and the next one stands by itself."""

    def is_whole(line: str) -> bool:
        try:
            decode_json(line, most_characters=limits.MAX_LINE_CHARACTERS)
        except InputError:
            return False
        return True

    opens_document = lines[0].rstrip().endswith(("{", "[", ",", ":"))
    return is_whole(lines[0]) or (not opens_document and len(lines) > 1 and is_whole(lines[1]))


def _holds_records(keys: Keys) -> bool:
    return not keys or (len(keys) == 1 and str(keys[0]).lower() in _WRAPPERS)


def _document_records(read: Read, name: str) -> Iterator[Record]:
    """A short list under a wrapper's key waits for the rest of its object, which may be a record itself."""
    waiting: list[tuple[str, Any]] = []
    entries = documents = 0
    for keys, value in iter_values(read, name, _holds_records):
        if keys is None:
            documents += 1
            for key, item in waiting:
                value[key].append(item)
            place = name if documents == 1 else f"{name}, value {documents}"
            yield from () if entries else _unwrapped(value, place, name)
            waiting, entries = [], 0
        elif keys and not entries and len(waiting) < _SURELY_WRAPPED:
            waiting.append((str(keys[0]), value))
        else:
            for item in (*(item for _, item in waiting), value):
                entries += 1
                yield f"{name}, entry {entries}", item
            waiting = []


def _unwrapped(value: Any, place: str, name: str) -> Iterator[Record]:
    if (wrapped := _unwrap(value)) is None:
        yield place, value
    else:
        yield from ((f"{name}, entry {number}", item) for number, item in enumerate(wrapped, 1))


def _unwrap(value: Any) -> list[Any] | None:
    """The list inside {"workflows": [...]} and its like, unless other fields make the object a record."""
    if not isinstance(value, dict) or "id" in value or "class_name" in value:
        return None
    lists = [key for key, item in value.items() if isinstance(item, list)]
    if len(lists) != 1 or lists[0].lower() not in _WRAPPERS:
        return None
    items = value[lists[0]]
    are_steps = "goal" in value and any(isinstance(item, dict) and "outputs" in item for item in items[:1])
    return None if are_steps or not _OF_A_RECORD.isdisjoint(map(str.lower, value)) else items


def _parquet_rows(path: Path) -> Iterator[Record]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise MissingExtraError("Reading Parquet", "parquet") from None
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            batches = file.iter_batches(_PARQUET_BATCH_ROWS, use_threads=False)
            for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                # A column is null in the rows that lack the field.
                yield f"{path}, row {number}", {key: value for key, value in row.items() if value is not None}
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({str(error).splitlines()[0]})") from None
