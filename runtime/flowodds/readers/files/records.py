"""A stream of records from JSON, JSON Lines or Parquet, in constant memory."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from flowodds.errors import InputError, MissingExtraError
from flowodds.readers.files.decoding import open_text
from flowodds.readers.files.paths import STDIN, display_name, file_type

Record = tuple[str, Any]
"""Where a value stands, such as "runs.jsonl, line 3", and the value."""
OnRefused = Callable[[InputError], None]

JSON_TYPES = (".json", ".jsonl", ".ndjson")
RECORD_TYPES = (*JSON_TYPES, ".parquet")

_WRAPPERS = ("workflows", "candidates", "tasks", "questions", "problems", "examples", "data", "rows")
_BLOCK_CHARACTERS = 1 << 16
_SPACE = re.compile(r"[\s\ufeff]*")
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
    head = stream.read(_BLOCK_CHARACTERS)
    if head.lstrip().startswith("["):
        yield from _JsonStream(head, stream, name).array()
        return
    head += stream.readline()
    lines = head.split("\n")
    filled = [line for line in lines if line.strip()]
    if not filled:
        raise InputError(f"{name}: the file is empty")
    if name == display_name(STDIN) and _PYTHON_SOURCE.match(filled[0]):
        raise InputError(f"{name}: this is Python, and only JSON is read here; give the file's path instead")
    if not _is_json_lines(filled):
        records = _JsonStream(head, stream, name).values()
    else:
        records = _json_lines(chain(head.removesuffix("\n").split("\n"), stream), name, on_refused)
    for place, value in records:
        wrapped = _unwrap(value)
        if wrapped is None:
            yield place, value
        else:
            yield from ((f"{name}, entry {number}", item) for number, item in enumerate(wrapped, 1))


def _is_json_lines(lines: list[str]) -> bool:
    """The first line is a whole value, or it is damaged and the next one stands by itself."""

    def is_whole(line: str) -> bool:
        try:
            _DECODER.decode(line)
        except (ValueError, RecursionError):
            return False
        return True

    opens_document = lines[0].rstrip().endswith(("{", "[", ",", ":"))
    return is_whole(lines[0]) or (not opens_document and len(lines) > 1 and is_whole(lines[1]))


def _unwrap(value: Any) -> list[Any] | None:
    """The list inside {"workflows": [...]} and its like, unless other text makes the object a record."""
    if not isinstance(value, dict) or "id" in value:
        return None
    lists = [key for key, item in value.items() if isinstance(item, list)]
    if len(lists) != 1 or lists[0].lower() not in _WRAPPERS:
        return None
    is_record = {"code", "text", "question", "problem", "prompt", "task", "input"} & set(
        map(str.lower, value)
    )
    return None if is_record else value[lists[0]]


def _json_lines(lines: Iterator[str], name: str, on_refused: OnRefused) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        text = line.strip().strip("\ufeff\x1a")
        if not text:
            continue
        try:
            value = _DECODER.decode(text)
        except (ValueError, RecursionError) as error:
            on_refused(InputError(f"{name}, line {number}: {_describe(error)}"))
        else:
            yield f"{name}, line {number}", value


def _describe(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    if not isinstance(error, json.JSONDecodeError):
        return "the JSON holds a number that is too long"
    if error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip():
        return "the JSON ends too early; is the file cut short?"
    return f"not valid JSON ({error.msg.lower()}, at {error.doc[error.pos : error.pos + 20]!r})"


class _JsonStream:
    """Decodes one value at a time, holding little more than that value."""

    def __init__(self, head: str, stream: TextIO, name: str) -> None:
        self._text, self._stream, self._name = head, stream, name
        self._position = 0
        self._lines_dropped = 0

    def values(self) -> Iterator[Record]:
        while self._peek():
            place = self._place(self._position)
            yield place, self._value()

    def array(self) -> Iterator[Record]:
        self._peek()
        self._position += 1
        number = 0
        while self._peek() != "]":
            number += 1
            yield f"{self._name}, entry {number}", self._value()
            following = self._peek()
            if following == ",":
                self._position += 1
            elif following not in ("]", ""):
                raise InputError(f"{self._place(self._position)}: not valid JSON (expected ',' or ']')")
        self._position += 1
        if self._peek() not in ("", "\x1a"):
            raise InputError(f"{self._place(self._position)}: not valid JSON (more follows the closing ']')")

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._position)
            self._position = space.end() if space else self._position
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                may_continue = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if not (may_continue and self._read_more()):
                    raise InputError(f"{self._place(error.pos)}: {_describe(error)}") from None
            except (ValueError, RecursionError) as error:
                raise InputError(f"{self._place(self._position)}: {_describe(error)}") from None
            else:
                if end < len(self._text) or not self._read_more():
                    self._position = end
                    return value

    def _read_more(self) -> bool:
        more = self._stream.read(max(_BLOCK_CHARACTERS, len(self._text) - self._position))
        if more:
            self._lines_dropped += self._text.count("\n", 0, self._position)
            self._text, self._position = self._text[self._position :] + more, 0
        return bool(more)

    def _place(self, position: int) -> str:
        line = self._lines_dropped + self._text.count("\n", 0, position) + 1
        return f"{self._name}, line {line}"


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
