"""Finds the AFlow runs that are copies of others, whatever their folders are named."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from flowodds.errors import InputError
from flowodds.readers.files.paths import file_stem, find_file
from flowodds.readers.files.records import iter_records
from flowodds.readers.formats.aflow import rounds
from flowodds.readers.formats.aflow.results import read_evaluation, result_files
from flowodds.readers.source import Source

_Mark = tuple[Path, Hashable]
"""A round's folder, and one of its result files or, failing those, its entries in results.json."""


def find_originals(sources: Sequence[Source]) -> dict[Source, Source]:
    """The original of each copy: a larger run that shares evaluations with it.

    Repositories ship the results of round 1, so those make a copy only of a run that has little else.
    """
    if len(sources) < 2:
        return {}
    marks = {source: list(_marks(source)) for source in sources}
    names = Counter(_name(mark) for found in marks.values() for mark in found)
    holders: dict[Hashable, list[Source]] = {}
    originals: dict[Source, Source] = {}
    for source in sorted(sources, key=lambda source: (-len(marks[source]), len(source.path.name))):
        contents = {c for mark in marks[source] if names[_name(mark)] > 1 and (c := _content(mark))}
        shared = Counter(holder for content in contents for holder in holders.get(content, ()))
        has_later = {holder for c in contents if c[0][0] != "round_1" for holder in holders.get(c, ())}
        for holder, count in shared.most_common():
            if holder in has_later or 2 * count > len(marks[source]):
                originals[source] = originals.get(holder, holder)
                break
        for content in contents:
            holders.setdefault(content, []).append(source)
    return originals


def _marks(source: Source) -> Iterator[_Mark]:
    files = [(folder, file) for folder in source.parts for file in result_files(folder)]
    yield from files
    summary = None if files else find_file(source.path, "results", ".json")
    folders = {folder.name.lower(): folder for folder in source.parts}
    with suppress(InputError):
        for _, record in iter_records(summary) if summary else ():
            if isinstance(record, dict) and (folder := folders.get(f"round_{record.get('round')}")):
                yield folder, json.dumps(record, sort_keys=True)


def _name(mark: _Mark) -> tuple[str, Hashable]:
    """A result file is named after its score and its time, so few share a name and have to be read."""
    folder, result = mark
    return folder.name.lower(), file_stem(result) if isinstance(result, Path) else result


def _content(mark: _Mark) -> tuple[tuple[str, Hashable], str, str] | None:
    """None for what is unreadable. Importing it reports why."""
    folder, result = mark
    with suppress(InputError):
        if graph := rounds.graph_file(folder):
            results = read_evaluation(result).fingerprint if isinstance(result, Path) else ""
            return _name(mark), rounds.read_source_file(graph).key, results
    return None
