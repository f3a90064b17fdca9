"""An append-only JSON Lines file that survives a kill at any moment."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from flowodds.errors import InputError, StorageError
from flowodds.storage.locks import lock_for_writing
from flowodds.storage.versions import Format

Record = dict[str, Any]


class DurableLog:
    """The first line names the format and its version; each later line is one record.

    A record is on disk when `append` returns. A last line that a crash cut short is dropped on opening.
    Threads may share a log; a second process is refused.

    Attributes:
        records: what the file held when it was opened.
        version: the one that its first line names. Appending never changes it.
    """

    def __init__(self, path: str | os.PathLike[str], format: Format) -> None:
        self.path = Path(path)
        self._lock = threading.Lock()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("a+b", buffering=0)
        except OSError as error:
            raise InputError(f"{self.path}: cannot be opened for writing: {error.strerror}") from error
        try:
            lock_for_writing(self._file)
            self.records = self._recover(format)
        except BaseException:
            self._file.close()
            raise

    def append(self, *records: Mapping[str, Any]) -> None:
        self._write(b"".join(map(_encode, records)))

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _recover(self, format: Format) -> list[Record]:
        self._file.seek(0)
        content = self._file.readall()
        records, intact = _parse(content, self.path, format)
        self._size = self._file.truncate(intact)
        header = _decode(content[:intact].partition(b"\n")[0]) or format.header()
        self.version = int(header["version"])
        if not intact:
            self.append(format.header())
            _sync_folder(self.path.parent)
        elif not content[:intact].endswith(b"\n"):
            self._write(b"\n")
        return records

    def _write(self, data: bytes) -> None:
        with self._lock:
            size = self._file.seek(0, os.SEEK_END)
            # The file lock does not stop a second log in this process.
            if size != self._size:
                raise InputError(f"{self.path}: something else has written to it since it was opened")
            try:
                while data:
                    data = data[self._file.write(data) :]
                os.fsync(self._file.fileno())
            except BaseException as error:
                # Neither a full disk nor an interrupt may leave a line that the caller takes for unwritten.
                self._file.truncate(size)
                if isinstance(error, OSError):
                    cause = f"cannot be written: {error.strerror or error}"
                    raise StorageError(error.errno, cause, str(self.path)) from error
                raise
            finally:
                self._size = self._file.seek(0, os.SEEK_END)


def read_log(path: str | os.PathLike[str], format: Format) -> list[Record]:
    """The records of a log, leaving the file as it is."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    return _parse(content, Path(path), format)[0]


def log_format(path: str | os.PathLike[str]) -> str | None:
    """The format that a log's first line names, or None for any other file."""
    try:
        with open(path, "rb") as file:
            header = _decode(file.readline(4096))
    except OSError:
        return None
    return header.get("format") if header else None


def _parse(content: bytes, path: Path, format: Format) -> tuple[list[Record], int]:
    """Return the records after the header, and the length of the undamaged part of the file."""
    if _is_torn_header(content, format):
        return [], 0
    first, *lines = content.split(b"\n")
    header = _decode(first)
    if header is None or header.get("format") != format.name:
        raise InputError(f'{path}: line 1 does not say "format": "{format.name}"; it is some other file')
    found = header.get("version")
    if not format.reads(found):
        raise InputError(
            f"{path}: format version {found!r} needs a newer flowodds; this one reads {format.version}"
        )
    records, offset = [], len(first) + 1
    for position, line in enumerate(lines):
        if (record := _decode(line)) is not None:
            records.append(record)
        elif line.strip():
            if any(later.strip() for later in lines[position + 1 :]):
                raise InputError(f"{path}: line {position + 2} is damaged; delete that line to go on")
            return records, offset
        offset += len(line) + 1
    return records, len(content)


def _is_torn_header(content: bytes, format: Format) -> bool:
    """Whether this or an earlier release was killed while writing the first line."""
    versions = range(1, format.version + 1)
    return any(_encode(format._replace(version=v).header())[:-2].startswith(content) for v in versions)


def _encode(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record, allow_nan=False, default=str).encode() + b"\n"


def _decode(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _sync_folder(folder: Path) -> None:
    """Make a new file's name durable, where the platform allows it."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError:
        return
    try:
        os.fsync(descriptor)
    except OSError:
        return
    finally:
        os.close(descriptor)
