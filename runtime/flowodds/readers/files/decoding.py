"""The one place where bytes become text: standard input, gzip, encodings and line ends."""

from __future__ import annotations

import codecs
import gzip
import io
import math
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from flowodds.errors import InputError, LimitError
from flowodds.limits import LINE_TOO_LONG, MAX_LINE_CHARACTERS
from flowodds.readers.files.blocks import BLOCK, BlockStream, unpacked_blocks
from flowodds.readers.files.paths import STDIN, display_name

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an old Office document; save it as CSV",
    b"%PDF-": "a PDF document",
    b"PAR1\x15": "Parquet, which is read only from a file named *.parquet",
    bytes(8): "binary data, not text",
}
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
# Western text has accents here and there. A whole word of them is another code page, misread.
_WORD_OF_ACCENTS = re.compile(rb"[\x80-\xff]{4}")
_MID_CHARACTER = re.compile(rb"[\x80-\xbf]|.?[\xdc-\xdf]", re.DOTALL)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Stream a file as text. Failures to decode it, however far in, become `InputError`."""
    name = display_name(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
            yield io.TextIOWrapper(BlockStream(_as_utf_8(unpacked_blocks(file, name), name)), "utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{name}: cut short, or in an unknown encoding; save it as UTF-8") from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is cut short or damaged") from error
    except OSError as error:
        raise InputError(f"{name}: {(error.strerror or str(error)).lower()}") from error


def read_text(path: Path) -> str:
    blocks: list[str] = []
    with open_text(path) as stream:
        while block := stream.read(BLOCK):
            blocks.append(block + stream.readline(MAX_LINE_CHARACTERS + 1))
            if len(blocks[-1].rstrip("\n")) - block.rfind("\n") - 1 > MAX_LINE_CHARACTERS:
                line = sum(read.count("\n") for read in (*blocks[:-1], block)) + 1
                raise LimitError(f"{display_name(path)}, line {line}: {LINE_TOO_LONG}")
    return "".join(blocks)


def _as_utf_8(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """ASCII says nothing of the encoding, and a file's first accent may come late."""
    block = next(blocks, b"")
    if kind := next((kind for magic, kind in _NOT_TEXT.items() if block.startswith(magic)), None):
        raise InputError(f"{name}: this is {kind}")
    while block.isascii() and b"\0" not in block:
        yield block
        if not (block := next(blocks, b"")):
            return
    block += next(blocks, b"")
    for text in codecs.iterdecode(chain([block], blocks), _encoding(_whole_characters(block))):
        yield text.encode()


def _whole_characters(block: bytes) -> bytes:
    if len(block) < 2 * BLOCK:
        return block
    return block[
        : next((at for at in range(len(block) - 4, 0, -4) if not _MID_CHARACTER.match(block, at)), None)
    ]


def _encoding(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # Left to itself, the library takes a short Western file for Chinese, and gives up on dense mathematics.
    usual = ["utf_16", "utf_32", *(_WIDE if sample.count(0) * 16 > len(sample) else _NARROW)]
    matches = from_bytes(sample, steps=1, cp_isolation=usual, threshold=math.inf, preemptive_behaviour=False)
    match = max(matches, key=_likelihood, default=None)
    if match is None or (match.encoding == "cp1252" and _WORD_OF_ACCENTS.search(sample)):
        raise UnicodeError
    return match.encoding


def _likelihood(match: CharsetMatch) -> tuple[bool, int]:
    """Valid UTF-8 is no accident, and the wrong byte order leaves no ASCII."""
    return "utf_8" in match.could_be_from_charset, sum("\t" <= letter <= "~" for letter in str(match)[:256])
