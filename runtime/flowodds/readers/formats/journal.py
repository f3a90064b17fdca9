"""The journal of a race or a search."""

from __future__ import annotations

from pathlib import Path

from flowodds.readers.files.paths import find_file
from flowodds.readers.files.records import RECORD_TYPES
from flowodds.readers.source import Format, Probe
from flowodds.storage.journal import is_journal, journal_dataset


def _claims_file(probe: Probe) -> bool:
    return (probe.is_named or probe.type in RECORD_TYPES) and probe.path.is_file() and is_journal(probe.path)


def _journal_in(folder: Path) -> list[Path]:
    """A search's output folder repeats the best of its journal in other files."""
    journal = find_file(folder, "journal", ".jsonl")
    is_dataset = find_file(folder, "outcomes", ".csv") is not None
    return [journal] if journal and not is_dataset and is_journal(journal) else []


FORMAT = Format(
    "journal",
    lambda source, reading: journal_dataset(source.path).workflows.values(),
    claims_file=_claims_file,
    parts_of_folder=_journal_in,
    read_whole=lambda source, dropped: journal_dataset(source.path),
    is_its_file=True,
)
