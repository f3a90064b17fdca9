"""Recorded outcomes, as every command that learns from them reads them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from flowodds.cli.messages import ReadingLog, counted, say
from flowodds.dataset import Dataset
from flowodds.errors import InputError
from flowodds.readers.collector import Dropped
from flowodds.readers.files.paths import StrPath
from flowodds.readers.importing import import_runs


def read_recorded(paths: Sequence[StrPath], **options: Any) -> tuple[Dataset, int]:
    """A dataset with some outcomes, and how many inputs were unreadable. Says what was left out.

    `options` are those of `import_runs`.
    """
    dataset, dropped = import_runs(paths, **options)
    report_refusals(dropped)
    for line in dropped_lines(dropped):
        say(line)
    if not dataset.outcomes:
        names = ", ".join(map(str, paths[:3]))
        raise InputError(f"{names}: there are workflows, but no outcomes to learn from")
    return dataset, len(dropped.errors)


def report_refusals(dropped: Dropped) -> None:
    log = ReadingLog()
    for error in dropped.errors:
        log.on_refused(error)
    log.close()


def dropped_lines(dropped: Dropped) -> Iterator[str]:
    for (unit, reason), count in dropped.counts.most_common():
        yield f"Dropped {counted(count, unit)}: {reason} (first: {dropped.first_places[unit, reason]})"
