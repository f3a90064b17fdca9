"""A text or Markdown file that holds one prompt. It is a graph of one node, named after the file."""

from __future__ import annotations

import re
from collections.abc import Iterator

from flowodds.errors import InputError
from flowodds.readers.files.decoding import read_text
from flowodds.readers.files.paths import file_stem
from flowodds.readers.files.records import located
from flowodds.readers.formats import flora
from flowodds.readers.prompting import prompt_workflow
from flowodds.readers.source import Format, Probe, Reading, Source
from flowodds.workflow import Workflow

_TYPES = (".txt", ".md", ".prompt")
_NOT_PROMPTS = re.compile(
    r"(readme|licen[sc]e|requirements|changelog|contributing)\b.*|notes?|todo|log|tasks|rubric", re.IGNORECASE
)
_WORKFLOW_RECORDS = re.compile(r'\s*\[?\s*\{\s*(".*)?"(nodes|code)"\s*:.*[}\]]\s*', re.DOTALL)


def without_strays(sources: list[Source]) -> list[Source]:
    """Of the sources in one folder: beside a log, a run or an archive, a text file is somebody's notes."""
    others = [source for source in sources if source.format is not FORMAT]
    return sources if len(others) == len(sources) or all(map(_is_plain_graphs, others)) else others


def _is_plain_graphs(source: Source) -> bool:
    first = Probe(source.path, is_named=False).first
    # A damaged file must not hide the prompts beside it. It is reported when it is read.
    return first is None or ("nodes" in first and not flora.is_row(first))


def _claims_file(probe: Probe) -> bool:
    if probe.type not in _TYPES or not probe.path.is_file():
        return False
    if not probe.is_named:
        return not _NOT_PROMPTS.fullmatch(file_stem(probe.path))
    try:
        # Some editors add ".txt" to whatever they save.
        return not _WORKFLOW_RECORDS.fullmatch(read_text(probe.path))
    except InputError:
        return True


def _workflows(source: Source, reading: Reading) -> Iterator[Workflow]:
    text = read_text(source.path)
    if not text.strip():
        raise InputError(f"{source.path}: the file is empty")
    try:
        workflow = prompt_workflow(text, id=source.name)
    except InputError as error:
        raise located(str(source.path), error) from None
    workflow.origin = str(source.path)
    yield workflow


FORMAT = Format("prompt", _workflows, claims_file=_claims_file)
