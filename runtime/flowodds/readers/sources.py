"""Work out what a path holds."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from flowodds.errors import InputError
from flowodds.readers import aflow, flora
from flowodds.readers.decoding import (
    STDIN,
    StrPath,
    existing_path,
    file_stem,
    file_type,
    find_file,
    list_folder,
    read_text,
)
from flowodds.readers.fields import FieldNames
from flowodds.readers.records import RECORD_TYPES, iter_records
from flowodds.storage.journal import is_journal

Kind = Literal["aflow", "dataset", "journal", "records", "source"]
OnSkipped = Callable[[str], None]

_DEFINES_WORKFLOW = re.compile(r"def forward\s*\(\s*self\s*,\s*taskInfo|async def __call__|LLMAgentBase\(")
_TELLING_FIELDS = ("code", "nodes", "generation", "fitness")
_TELLING_NAMES = FieldNames(*_TELLING_FIELDS)


@dataclass(frozen=True)
class Source:
    """One run, archive, dataset or file.

    Attributes:
        parts: the round folders of an AFlow run; otherwise the files that hold the workflows.
        name: the shortest tail of the path that tells it from the sources read with it.
    """

    kind: Kind
    path: Path
    parts: tuple[Path, ...]
    name: str = ""


def find_sources(paths: Sequence[StrPath], on_skipped: OnSkipped) -> list[Source]:
    found: dict[Path, Source] = {}
    for path in map(existing_path, paths):
        sources = list(_search(path, on_skipped)) if path.is_dir() else [_file_source(path)]
        if not sources:
            raise InputError(
                f"{path}: no workflows found; expected an AFlow run, an ADAS archive, "
                "FLORA-Bench rows or workflows.jsonl"
            )
        for source in sources:
            found.setdefault(source.path.resolve(), source)
    return _named(list(found.values()))


def _file_source(path: Path) -> Source:
    if file_type(path) == ".py":
        return Source("source", path, (path,))
    return Source("journal" if path.is_file() and is_journal(path) else "records", path, (path,))


def _search(folder: Path, on_skipped: OnSkipped) -> Iterator[Source]:
    if rounds := aflow.round_folders(folder):
        yield Source("aflow", folder, tuple(rounds))
    elif aflow.is_round(folder):
        yield Source("aflow", folder, (folder,))
    elif journal := _search_journal(folder):
        yield Source("journal", journal, (journal,))
    elif (workflows := find_file(folder, "workflows", *RECORD_TYPES)) is not None:
        yield Source("dataset", folder, (workflows,))
    elif splits := _flora_files(folder):
        yield Source("records", folder, splits)
    else:
        for child in list_folder(folder):
            if child.is_dir():
                # A link back up the tree would never end, and a virtual environment holds no candidates.
                if (
                    not folder.resolve().is_relative_to(child.resolve())
                    and not (child / "pyvenv.cfg").exists()
                ):
                    yield from _search(child, on_skipped)
            elif file_type(child) in (*RECORD_TYPES, ".py"):
                if _holds_workflows(child):
                    yield _file_source(child)
                else:
                    on_skipped(f"{child}: holds no workflows")


def _search_journal(folder: Path) -> Path | None:
    """A search's output folder repeats the best of its journal in other files."""
    journal = find_file(folder, "journal", ".jsonl")
    is_dataset = find_file(folder, "outcomes", ".csv") is not None
    return journal if journal and not is_dataset and is_journal(journal) else None


def _flora_files(folder: Path) -> tuple[Path, ...]:
    for stems in (flora.SPLITS, ("dataset",)):
        files = (find_file(folder, stem, *RECORD_TYPES) for stem in stems)
        if found := tuple(file for file in files if file and _holds_workflows(file)):
            return found
    return ()


def _holds_workflows(path: Path) -> bool:
    """A damaged file counts, so that reading it reports the damage."""
    try:
        if file_type(path) == ".py":
            return bool(_DEFINES_WORKFLOW.search(read_text(path)))
        if is_journal(path):
            return True
        with closing(iter_records(path)) as records:
            first = next((record for _, record in records if record), None)
    except InputError:
        return path.is_file() and path.stat().st_size > 0
    return isinstance(first, dict) and any(_TELLING_NAMES.spell(key) in _TELLING_FIELDS for key in first)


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
