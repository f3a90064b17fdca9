"""The one place where bytes become text: standard input, gzip, encodings and line ends."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from flowodds.errors import InputError
from flowodds.readers.files.paths import STDIN, display_name

_HEAD_BYTES = 512
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = (
    (b"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "an old Office document; save it as CSV"),
    (b"%PDF-", "a PDF document"),
    (b"PAR1\x15", "Parquet, which is read only from a file named *.parquet"),
)
_LONG_NON_ASCII_RUN = re.compile(rb"[\x80-\xff]{4}")
_WINDOWS_FALLBACK = "flowodds.windows-1252"


def _decode_as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Western text saved by Excel has accents here and there. Long runs mean some other code page."""
    assert isinstance(error, UnicodeDecodeError)
    if _LONG_NON_ASCII_RUN.search(error.object, max(error.start - 3, 0), error.start + 4):
        raise error
    return error.object[error.start : error.start + 1].decode("cp1252"), error.start + 1


codecs.register_error(_WINDOWS_FALLBACK, _decode_as_windows_1252)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Stream a file as text. Failures to decode it, however far in, become `InputError`."""
    name = display_name(path)
    try:
        with ExitStack() as stack:
            head, stream = _peek(sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb")))
            if head.startswith(b"\x1f\x8b"):
                head, stream = _peek(stack.enter_context(gzip.GzipFile(fileobj=stream)))
            encoding = _detect_encoding(head, name)
            errors = _WINDOWS_FALLBACK if encoding == "utf-8" else "strict"
            yield io.TextIOWrapper(stream, encoding, errors)
    except UnicodeError as error:
        raise InputError(f"{name}: cut short, or in an unknown encoding; save it as UTF-8") from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is cut short or damaged") from error
    except OSError as error:
        raise InputError(f"{name}: {(error.strerror or str(error)).lower()}") from error


def read_text(path: Path) -> str:
    with open_text(path) as stream:
        return stream.read()


def _detect_encoding(head: bytes, name: str) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    for magic, kind in _NOT_TEXT:
        if head.startswith(magic):
            raise InputError(f"{name}: this is {kind}")
    if b"\0" not in head:
        return "utf-8"
    # UTF-16 without a mark: the high byte of each ASCII character is zero.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if min(even, odd) * 8 > max(even, odd):
        raise InputError(f"{name}: this is binary data, not text")
    return "utf-8" if max(even, odd) * 8 < len(head) else "utf-16-be" if even > odd else "utf-16-le"


class _Replayed(io.RawIOBase):
    """Gives back bytes already read, because a pipe cannot seek."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = head, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._head:
            data, self._head = self._head[: len(buffer)], self._head[len(buffer) :]
        else:
            data = self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _peek(stream: Any) -> tuple[bytes, BinaryIO]:
    head = stream.read(_HEAD_BYTES)
    return head, io.BufferedReader(_Replayed(head, stream), 1 << 16)
