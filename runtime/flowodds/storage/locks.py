"""Keeps a second process from writing to a file."""

from __future__ import annotations

import sys
from io import FileIO

from flowodds.errors import InputError


def lock_for_writing(file: FileIO) -> None:
    """Hold the file until it is closed or the process ends. Where there are no locks, this does nothing."""
    if sys.platform == "win32":
        return  # A lock there would keep readers out too.
    # portalocker has this lock only in versions that CrewAI rules out, and filelock has only flock.
    import fcntl

    # Unlike flock, lockf is not inherited, so a killed run's orphaned workers cannot hold it.
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise InputError(f"{file.name}: another process is writing to it") from None
    except OSError:
        return  # Some network file systems have no locks.
