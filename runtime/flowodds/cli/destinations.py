"""Where results go. A failed command leaves an earlier result file as it was."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from flowodds.errors import InputError
from flowodds.storage.atomic import replacing_file


def require_writable(path: Path, option: str, inputs: Iterable[str]) -> None:
    """Fail before the long work, not after it."""
    if path.is_dir():
        raise InputError(f"{path}: {option} must name a file, not a folder")
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if nearest != path and not nearest.is_dir():
        raise InputError(f"{path}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{path}: permission denied")
    if path.is_file() and any(os.path.exists(other) and path.samefile(other) for other in inputs):
        raise InputError(f"{path}: {option} would overwrite an input")


@contextmanager
def text_output(path: Path | None, *, for_people: bool = False) -> Iterator[TextIO]:
    """A file, or standard output. Data is always UTF-8; text for people follows their terminal."""
    if path is not None:
        with replacing_file(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
            yield file
        return
    stdout = sys.stdout
    if isinstance(stdout, io.TextIOWrapper):
        stdout.reconfigure(encoding=stdout.encoding if for_people else "utf-8", errors="backslashreplace")
    yield stdout
    stdout.flush()
