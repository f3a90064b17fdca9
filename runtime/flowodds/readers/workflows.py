"""Workflows from any supported file or folder."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from flowodds.errors import InputError
from flowodds.readers.files.paths import StrPath, display_name
from flowodds.readers.files.records import OnRefused, refuse
from flowodds.readers.finding import find_sources
from flowodds.readers.source import OnSkipped, Reading, Source
from flowodds.workflow import Workflow


def load(path: StrPath) -> list[Workflow]:
    """Read every workflow in a file or folder, without executing any.

    Recognises native JSON, JSON Lines and Parquet, AFlow runs and rounds, ADAS and AdaptFlow archives,
    FLORA-Bench rows, Python files, journals, and folders of these. "-" is standard input.
    """
    return list(iter_workflows(path))


def iter_workflows(
    path: StrPath | Sequence[StrPath],
    *,
    on_refused: OnRefused | None = None,
    on_skipped: OnSkipped | None = None,
) -> Iterator[Workflow]:
    """Stream the workflows of one or more paths.

    Args:
        on_refused: called with the error for each malformed or oversized candidate and each damaged file,
            after which reading goes on. Without it, the first such error is raised.
        on_skipped: told of what is no candidate at all, such as an archive entry without code.
    """
    paths = [path] if isinstance(path, str | os.PathLike) or not isinstance(path, Sequence) else path
    return _stream(find_sources(paths, on_skipped or _ignore), on_refused or refuse, on_skipped or _ignore)


def _ignore(message: str) -> None:
    pass


def _stream(sources: list[Source], on_refused: OnRefused, on_skipped: OnSkipped) -> Iterator[Workflow]:
    count = 0

    def counting_refusals(error: InputError) -> None:
        nonlocal count
        count += 1
        on_refused(error)

    for source in sources:
        prefix = f"{source.name}/" if len(sources) > 1 else ""
        try:
            for workflow in source.format.workflows(source, Reading(prefix, counting_refusals, on_skipped)):
                count += 1
                yield workflow
        except InputError as error:
            counting_refusals(error)
    if not count:
        raise InputError(f"{', '.join(display_name(source.path) for source in sources)}: no workflows found")
