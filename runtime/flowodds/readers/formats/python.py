"""A Python file that holds one workflow."""

from __future__ import annotations

from collections.abc import Iterator

from flowodds.errors import InputError
from flowodds.readers.files.decoding import read_text
from flowodds.readers.formats.aflow.rounds import read_source_file
from flowodds.readers.source import Format, Probe, Reading, Source
from flowodds.tracing import kind_of_source
from flowodds.workflow import Workflow


def _claims_file(probe: Probe) -> bool:
    """In a folder, a program of a framework that is not traced counts too, so that it is refused by name."""
    try:
        return probe.type == ".py" and (probe.is_named or kind_of_source(read_text(probe.path)) is not None)
    except InputError:
        # A damaged file counts, so that reading it reports the damage.
        return probe.path.is_file()


def _workflows(source: Source, reading: Reading) -> Iterator[Workflow]:
    workflow = read_source_file(source.path)
    if not (workflow.code or "").strip():
        raise InputError(f"{source.path}: the file is empty")
    if reading.prefix:
        workflow.id = source.name
    yield workflow


FORMAT = Format("python", _workflows, claims_file=_claims_file)
