"""What a format provides, and what is found with it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from flowodds.dataset import Dataset, Run
from flowodds.errors import InputError, LimitError
from flowodds.readers.collector import Collector, Dropped
from flowodds.readers.columns import USUAL, Columns
from flowodds.readers.files.decoding import open_text
from flowodds.readers.files.json_stream import outline
from flowodds.readers.files.paths import file_type
from flowodds.readers.files.records import JSON_TYPES, RECORD_TYPES, OnRefused, iter_records
from flowodds.workflow import Workflow

OnSkipped = Callable[[str], None]


class Probe:
    """A file that formats are asked about. They share what is read of it.

    Attributes:
        type: its suffix, in lower case and without ".gz".
        is_named: the user gave its path. Otherwise it lay in a folder, perhaps beside unrelated files.
        refusal: set if the look for `first` passed a limit, as reading the file would again.
    """

    def __init__(self, path: Path, *, is_named: bool, columns: Columns = USUAL) -> None:
        self.path, self.type, self.is_named, self.columns = path, file_type(path), is_named, columns
        self.refusal: LimitError | None = None

    @cached_property
    def outline(self) -> set[str]:
        """The upper keys near the start of a JSON object, such as "eval.model". A large log is not read."""
        if not (self.type in JSON_TYPES or (self.is_named and self.type != ".py")) or not self.path.is_file():
            return set()
        try:
            with open_text(self.path) as stream:
                return outline(stream.read)
        except InputError:
            return set()

    @cached_property
    def first(self) -> dict[str, Any] | None:
        """The first record that is not empty; {} if there is no such object, and None for a damaged file."""
        if self.type not in RECORD_TYPES or not self.path.is_file() or not self.path.stat().st_size:
            return {}
        try:
            with closing(iter_records(self.path, _damaged)) as records:
                first = next((record for _, record in records if record), None)
        except LimitError as error:
            self.refusal = error
            # Its keys may still show that it is no concern of ours.
            return {key: None for key in self.outline if "." not in key} or None
        except InputError:
            return None
        return first if isinstance(first, dict) else {}


def _damaged(error: InputError) -> None:
    """One bad line, even of too great a length, leaves the others readable."""
    raise InputError(str(error))


class Reading(NamedTuple):
    """How to stream workflows.

    Attributes:
        prefix: goes before made-up ids, such as round_3, to keep sources apart. Users' own ids are kept.
    """

    prefix: str
    on_refused: OnRefused
    on_skipped: OnSkipped


@dataclass(frozen=True)
class Format:
    """One tool's way of storing workflows, and perhaps their outcomes.

    Attributes:
        workflows: streams the workflows of a source.
        claims_file: whether a file is of this format.
        parts_of_folder: if a whole folder is one source of this format, its parts; otherwise nothing.
        collect: adds a source's workflows, tasks and outcomes to a dataset. By default, the workflows.
        read_whole: for a source that is a dataset already, reads it with its ids as they are.
        find_originals: of this format's sources, maps each that is a copy to its original.
        is_its_file: a folder only stands for its one part, after which the source is named.
        is_log: an evaluation tool's results, which name their own runs and tasks.
        is_loose: in a folder, its files count only when nothing else is found.
    """

    name: str
    workflows: Callable[[Source, Reading], Iterable[Workflow]]
    claims_file: Callable[[Probe], bool] = lambda probe: False
    parts_of_folder: Callable[[Path], Iterable[Path]] = lambda folder: ()
    collect: Callable[[Source, Run, Collector], None] | None = None
    read_whole: Callable[[Source, Dropped], Dataset] | None = None
    find_originals: Callable[[Sequence[Source]], Mapping[Source, Source]] = lambda sources: {}
    is_its_file: bool = False
    is_log: bool = False
    is_loose: bool = False


@dataclass(frozen=True, eq=False)
class Source:
    """One run, archive, log, dataset or file.

    Attributes:
        parts: the round folders of an AFlow run; otherwise the files that hold the workflows.
        name: the shortest tail of the path that tells it from the sources read with it.
        is_named: the user gave its path, and not that of a folder above it.
    """

    format: Format
    path: Path
    parts: tuple[Path, ...]
    name: str = ""
    columns: Columns = USUAL
    is_named: bool = True
