"""What is known about a run beyond its files: from a manifest, from the caller, or from its path."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from flowodds.dataset import Run
from flowodds.errors import InputError
from flowodds.readers.benchmarks import BENCHMARK_DESCRIPTIONS
from flowodds.readers.files.paths import StrPath, existing_path, file_stem, find_file
from flowodds.readers.files.records import iter_records
from flowodds.readers.formats.dataset_folder import take_run_fields
from flowodds.readers.source import Source

_COPY_MARK = re.compile(r"_(?:test|validation|evaluate(?:_wo_adaption|_adaptation)?)(?=_|$)", re.IGNORECASE)


class Manifest:
    """Describes runs by the tail of their path.

    An entry names its run by "file", or by "repo", "benchmark" and "path" for a folder checked out at
    <owner>/<benchmark>/<last part of path>. It may set benchmark, model, family, fold and primary.
    """

    def __init__(self, paths: Sequence[StrPath]) -> None:
        self.runs: dict[tuple[str, ...], Run] = {}
        for path in paths:
            for place, record in iter_records(existing_path(path)):
                tail = _tail(record, place)
                id = "/".join((*tail[:-1], file_stem(Path(tail[-1])) if "file" in record else tail[-1]))
                known = take_run_fields(record, place)
                family = known.setdefault("family", id)
                # A family is named after its original, the folder that the search validated in.
                known.setdefault(
                    "primary", not _COPY_MARK.search(id) or family.endswith(id.rpartition("/")[2])
                )
                credit = {name: record[name] for name in ("repo", "commit", "licence") if name in record}
                self.runs[tail] = Run(id=id, **known, extra=credit)

    def find(self, source: Source) -> Run | None:
        parts = source.path.absolute().parts
        return next((self.runs[parts[at:]] for at in range(len(parts)) if parts[at:] in self.runs), None)


def _tail(record: object, place: str) -> tuple[str, ...]:
    match record:
        case {"file": str(file)} if PurePosixPath(file).parts:
            return PurePosixPath(file).parts
        case {"repo": str(repo), "benchmark": str(benchmark), "path": str(path)}:
            return repo.split("/")[0], benchmark, PurePosixPath(path).name
    raise InputError(f'{place}: a manifest entry needs "file", or "repo", "benchmark" and "path"')


def infer_runs(sources: Sequence[Source]) -> list[Run]:
    """Group copies, known by name or by content, with their original. Look for a benchmark in the path."""
    named: dict[Path, list[Source]] = {}
    for source in sources:
        named.setdefault(_original(source.path.resolve()), []).append(source)
    originals = {
        source: min(members, key=lambda source: bool(_COPY_MARK.search(file_stem(source.path))))
        for members in named.values()
        for source in members
    }
    copied: dict[Source, Source] = {}
    for format in {source.format for source in sources}:
        copied.update(format.find_originals([s for s in sources if s.format is format and originals[s] is s]))
    runs = []
    for source in sources:
        first = copied.get(originals[source], originals[source])
        primary = source is first or _is_cluster(source.path)
        benchmark = _benchmark_in(source.path) or _benchmark_in(first.path)
        runs.append(Run(source.name, family=first.name, benchmark=benchmark, primary=primary))
    return runs


def _is_cluster(path: Path) -> bool:
    """AdaptFlow keeps one archive per cluster of tasks beside all.json. They share workflows."""
    return path.is_file() and find_file(path.parent, "all", ".json") is not None


def _original(path: Path) -> Path:
    if _is_cluster(path):
        return path.parent
    return path.parent / _COPY_MARK.sub("", path.name if path.is_dir() else file_stem(path))


def _benchmark_in(path: Path) -> str | None:
    for part in reversed(path.resolve().parts[-3:]):
        for word in re.split(r"[^a-z0-9]+", part.lower()):
            if word in BENCHMARK_DESCRIPTIONS:
                return word
    return None
