"""Writes that either complete or leave what was there. Readers never see half of one."""

from __future__ import annotations

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing_file(target: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write, which takes the place of `target` if the block ends without an error.

    A link, pipe or device, such as /dev/stdout, would be destroyed by a rename, and is written directly.
    """
    target = Path(target)
    if target.is_symlink() or (target.exists() and not target.is_file()):
        yield target
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_folder(target: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty folder to fill, which takes the place of `target` if the block ends without an error.

    All that `target` held is deleted, so check first that it may be. A link keeps pointing at the result.
    """
    target = Path(target).resolve()
    if target.exists() and not target.is_dir():
        raise NotADirectoryError(f"{target} is not a folder")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.unfinished-", dir=target.parent))
    # The scratch folder is private to its owner; one made inside it gets the usual permissions.
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield new
        # No portable call swaps two folders. A kill between these renames leaves both in the scratch folder.
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def replacing_files(folder: str | os.PathLike[str], *, stale: Iterable[str] = ()) -> Iterator[Path]:
    """An empty folder to fill, whose files move into `folder` once all of them are complete.

    Other files in `folder` stay, except those named in `stale` that were not written again.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder) as scratch:
        staging = Path(scratch)
        yield staging
        written = {file.name for file in staging.iterdir()}
        for name in set(stale) - written:
            (folder / name).unlink(missing_ok=True)
        for name in written:
            (staging / name).replace(folder / name)
