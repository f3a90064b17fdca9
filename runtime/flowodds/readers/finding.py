"""Work out what a path holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from flowodds.errors import InputError
from flowodds.readers.columns import USUAL, Columns
from flowodds.readers.files.paths import (
    STDIN,
    StrPath,
    existing_path,
    file_stem,
    file_type,
    list_folder,
)
from flowodds.readers.files.records import RECORD_TYPES
from flowodds.readers.formats import prompts
from flowodds.readers.formats.registry import FORMATS
from flowodds.readers.source import Format, OnSkipped, Probe, Reading, Source


def find_sources(paths: Sequence[StrPath], on_skipped: OnSkipped, columns: Columns = USUAL) -> list[Source]:
    found: dict[Path, Source] = {}
    for path in map(existing_path, paths):
        if path.is_dir():
            sources = _folder_sources(path, on_skipped, columns)
        else:
            sources = list(_file_source(Probe(path, is_named=True, columns=columns)))
        if not sources:
            raise InputError(
                f"{path}: no workflows found; expected workflow or prompt files, an AFlow run, "
                "an ADAS archive, FLORA-Bench rows, a dataset, an evaluation log or a table of results"
            )
        for source in sources:
            found.setdefault(source.path.resolve(), source)
    return _named(list(found.values()))


def _file_source(probe: Probe) -> Iterator[Source]:
    if format := next((format for format in FORMATS if format.claims_file(probe)), None):
        format = _refusing(probe.refusal) if probe.refusal else format
        yield Source(format, probe.path, (probe.path,), columns=probe.columns, is_named=probe.is_named)


def _refusing(error: InputError) -> Format:
    def workflows(source: Source, reading: Reading) -> NoReturn:
        raise error

    return Format("refused", workflows)


def _folder_sources(folder: Path, on_skipped: OnSkipped, columns: Columns) -> list[Source]:
    sources = list(_search(folder, on_skipped, columns))
    firm = [source for source in sources if not source.format.is_loose]
    if any(source.format is not prompts.FORMAT for source in firm):
        for source in sources:
            if source.format.is_loose:
                on_skipped(f"{source.path}: a table beside other files is read only when it is named")
        sources = firm
    if any(source.format.is_log for source in sources):
        return [source for source in sources if source.format is not prompts.FORMAT]
    return prompts.without_strays(sources)


def _search(folder: Path, on_skipped: OnSkipped, columns: Columns) -> Iterator[Source]:
    for format in FORMATS:
        if parts := tuple(format.parts_of_folder(folder)):
            yield Source(format, parts[0] if format.is_its_file else folder, parts)
            return
    for child in list_folder(folder):
        if child.is_dir():
            # A link back up the tree would never end, and a virtual environment holds no candidates.
            if not folder.resolve().is_relative_to(child.resolve()) and not (child / "pyvenv.cfg").exists():
                yield from _search(child, on_skipped, columns)
        elif found := list(_file_source(Probe(child, is_named=False, columns=columns))):
            yield from found
        elif file_type(child) in (*RECORD_TYPES, ".py"):
            on_skipped(f"{child}: holds no workflows")


def _named(sources: list[Source]) -> list[Source]:
    def parts(source: Source) -> tuple[str, ...]:
        if source.path == STDIN:
            return ("stdin",)
        path = source.path.resolve()
        return (*path.parent.parts[1:], path.name if path.is_dir() else file_stem(path))

    tails = [parts(source) for source in sources]
    if len(set(tails)) < len(tails):
        tails = [source.path.resolve().parts[1:] for source in sources]
    depth = 1
    while len({tail[-depth:] for tail in tails}) < len(tails):
        depth += 1
    return [replace(s, name="/".join(tail[-depth:])) for s, tail in zip(sources, tails, strict=True)]
