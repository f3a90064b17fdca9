"""Keeps a second process from writing to a file."""

from __future__ import annotations

import sys
from io import FileIO

from flowodds.errors import InputError


def lock_for_writing(file: FileIO) -> None:
    """Hold the file until it is closed or the process ends. Where there are no locks, this does nothing."""
    if sys.platform == "win32":
        return  # A lock there would keep readers out too.
    from portalocker import AlreadyLocked, LockException, LockFlags
    from portalocker.portalocker import LockfLocker

    # Unlike flock, lockf is not inherited, so a killed run's orphaned workers cannot hold it.
    try:
        LockfLocker().lock(file, LockFlags.EXCLUSIVE | LockFlags.NON_BLOCKING)
    except AlreadyLocked:
        raise InputError(f"{file.name}: another process is writing to it") from None
    except LockException:
        return  # Some network file systems have no locks.
