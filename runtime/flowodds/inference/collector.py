"""Keep Python's cycle collector from walking objects that are about to be freed anyway."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 100_000  # more than a batch holds, so only real garbage sets it off


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Only a thread that finds the threshold low raises it and puts it back, so the host keeps its own."""
    before = gc.get_threshold()
    if not 0 < before[0] < _NEW_OBJECTS:
        yield
        return
    try:
        gc.set_threshold(_NEW_OBJECTS)
        yield
    finally:
        gc.set_threshold(before[0])
