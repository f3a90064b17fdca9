"""The members of a zip archive, deflated or in zstd, of which `zipfile` reads at best the first frame."""

from __future__ import annotations

import io
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from flowodds import limits
from flowodds.errors import InputError, LimitError
from flowodds.readers.files.blocks import BLOCK, BlockStream

_ZSTD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")
_DIRECTORY_ENTRY = b"PK\x01\x02"
_MOST_DIRECTORY_BYTES = limits.MAX_ARCHIVE_MEMBERS * 256
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, struct.error, UnicodeError, RuntimeError, OSError)


class _Guarded(io.BufferedReader):
    """`zipfile` reads the directory at once and builds every entry, whatever count the archive states."""

    def read(self, size: int | None = -1) -> bytes:
        if (size or 0) <= _MOST_DIRECTORY_BYTES:
            data = super().read(size)
            if data.count(_DIRECTORY_ENTRY) <= limits.MAX_ARCHIVE_MEMBERS:
                return data
        raise LimitError(
            f"{self.name}: the archive is over the limit of {limits.MAX_ARCHIVE_MEMBERS:,} members"
        )


class Archive:
    """Nothing is unpacked to disk. Of two members with one name, the later counts.

    Attributes:
        sizes: the unpacked bytes of each member, by name.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = _Guarded(io.FileIO(path))
        except OSError as error:
            raise InputError(f"{path}: {str(error.strerror).lower()}") from error
        try:
            self._zip = zipfile.ZipFile(self._file)
            self.sizes = {info.filename: info.file_size for info in self._zip.infolist()}
            limits.require_modest_expansion(sum(self.sizes.values()), path.stat().st_size, str(path))
        except (LimitError, *_DAMAGE) as error:
            self.close()
            if isinstance(error, LimitError):
                raise
            raise InputError(f"{path}: not a whole zip archive; is the file cut short?") from error

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def open_text(self, member: str) -> Iterator[TextIO]:
        place = f"{self._path}, {member}"
        if self.sizes[member] > limits.MAX_MEMBER_BYTES:
            raise LimitError(f"{place}: the member is over the limit of {limits.MAX_MEMBER_BYTES:,} bytes")
        try:
            yield io.TextIOWrapper(BlockStream(self._blocks(self._zip.getinfo(member))), "utf-8-sig")
        except _DAMAGE as error:
            raise InputError(f"{place}: the member is damaged, or cannot be unpacked ({error})") from error

    def _blocks(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        if info.compress_type == _ZSTD:
            yield from self._zstd_blocks(info)
        elif info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self._zip.open(info) as member:
                yield from iter(lambda: member.read(BLOCK), b"")
        else:
            # `zipfile` unpacks bzip2 and LZMA without a bound.
            raise zipfile.BadZipFile(f"compression method {info.compress_type}")

    def _zstd_blocks(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        self._file.seek(info.header_offset)
        self._file.seek(sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
        packed: Any = BlockStream(_next_bytes(self._file, info.compress_size))
        reader: Any = zstd.ZstdFile(packed)
        checksum = 0
        try:
            for block in _next_bytes(reader, info.file_size):
                checksum = zlib.crc32(block, checksum)
                yield block
        except zstd.ZstdError as error:
            raise zipfile.BadZipFile(error) from error
        if checksum != info.CRC:
            raise zipfile.BadZipFile("wrong checksum")


def _next_bytes(file: IO[bytes], count: int) -> Iterator[bytes]:
    while count and (block := file.read(min(count, BLOCK))):
        count -= len(block)
        yield block
