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
# Western text has accents here and there. A whole word of them is another code page, which is refused.
_WORD_OF_ACCENTS = re.compile(rb"[\x80-\xff]{4}")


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
    for block in blocks:
        # ASCII says nothing of the encoding, and a file's first accent may come late.
        if block.isascii() and b"\0" not in block:
            yield block
        else:
            sample = block + next(blocks, b"")
            yield from map(str.encode, codecs.iterdecode(chain([sample], blocks), _encoding(sample, name)))


def _encoding(sample: bytes, name: str) -> str:
    import chardet

    # A file of a few bytes is repeated, as the library would find it too short to judge.
    found = chardet.detect(
        sample * 8, max_bytes=2 * BLOCK, include_encodings=_ENCODINGS, no_match_encoding=None
    )
    if found["encoding"] is None:
        raise InputError(f"{name}: binary data ({found['mime_type']}); unpack it, or save it as CSV")
    if found["encoding"] == "Windows-1252" and _WORD_OF_ACCENTS.search(sample):
        raise UnicodeError
    return found["encoding"]
