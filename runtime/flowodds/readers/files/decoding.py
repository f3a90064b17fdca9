"""The one place where bytes become text: standard input, gzip, encodings and line ends."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import TextIO

from flowodds.errors import InputError, LimitError
from flowodds.limits import LINE_TOO_LONG, MAX_LINE_CHARACTERS
from flowodds.readers.files.blocks import BLOCK, BlockStream, unpacked_blocks
from flowodds.readers.files.paths import STDIN, display_name

_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_ENCODINGS = ("utf-8", "utf-8-sig", *_WIDE, "cp1252")
# Nearly any bytes pass for Windows-1252, but not a whole word of accents, or UTF-8's letters and punctuation.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2-\xc5\xce-\xd1][\x80-\xbf]|[\xe2-\xe7\xef][\x80-\xbf]{2}")
_MIXED = "it mixes encodings, such as UTF-8 and Windows-1252, or is in another code page; save it as UTF-8"


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Stream a file as text. Failures to decode it, however far in, become `InputError`."""
    name = display_name(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
            yield io.TextIOWrapper(BlockStream(_as_utf_8(unpacked_blocks(file, name), name)), "utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{name}: {_MIXED}") from error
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
    line = 1
    for block in blocks:
        # ASCII says nothing of the encoding, and a file's first accent may come late.
        if block.isascii() and b"\0" not in block:
            yield block
            line += block.count(b"\n")
            continue
        sample = block + next(blocks, b"")
        encoding, tail = _encoding(sample, name), b""
        decode = codecs.getincrementaldecoder(encoding)().decode
        try:
            for block in chain([sample], blocks, [b""]):
                if encoding == "Windows-1252" and (found := _NOT_WESTERN.search(tail + block)):
                    raise UnicodeDecodeError(encoding, block, max(found.start() - len(tail), 0), 0, "")
                yield decode(block, not block).encode()
                line, tail = line + block.count(b"\n"), block[-3:]
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            cause = "ends within a character; is it cut short?" if not block else _MIXED
            raise InputError(f"{name}, line {line}: {cause}") from None


def _encoding(sample: bytes, name: str) -> str:
    import chardet

    # A file of a few bytes is repeated, as the library would find it too short to judge.
    found = chardet.detect(
        sample * 8, max_bytes=2 * BLOCK, include_encodings=_ENCODINGS, no_match_encoding=None
    )
    if found["encoding"] is None:
        binary = f"binary data ({found['mime_type']}); unpack it, or save it as CSV"
        raise InputError(f"{name}: {binary if found['confidence'] else _MIXED}")
    return found["encoding"]
