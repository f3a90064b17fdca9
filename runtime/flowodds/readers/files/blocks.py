"""A file or pipe as blocks of bytes, unpacked if it is gzipped."""

from __future__ import annotations

import gzip
import io
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

from flowodds.limits import require_modest_expansion

BLOCK = 1 << 16


class BlockStream(io.BytesIO):
    """A file made of blocks, for libraries that want one. A read of some size ends with its block."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks

    def read(self, size: Any = -1) -> bytes:
        if size is None or size < 0:
            return super().read() + b"".join(self._blocks)
        while not (data := super().read(size)) and size and (block := next(self._blocks, None)) is not None:
            super().__init__(block)
        return data

    read1 = read


def unpacked_blocks(file: IO[bytes], name: str) -> Iterator[bytes]:
    head, packed, unpacked = file.read(BLOCK), 0, 0

    def blocks() -> Iterator[bytes]:
        nonlocal packed
        for block in chain([head], iter(partial(file.read, BLOCK), b"")):
            packed += len(block)
            yield block

    if not head.startswith(b"\x1f\x8b"):
        yield from blocks()
        return
    for block in iter(partial(gzip.GzipFile(fileobj=BlockStream(blocks())).read, BLOCK), b""):
        unpacked += len(block)
        require_modest_expansion(unpacked, packed, name)
        yield block
