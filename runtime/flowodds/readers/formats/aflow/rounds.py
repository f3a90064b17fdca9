"""The workflows of an AFlow run, of either era."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from flowodds.errors import InputError
from flowodds.readers.files.decoding import read_text
from flowodds.readers.files.paths import file_stem, find_file, list_folder
from flowodds.readers.files.records import located
from flowodds.readers.source import Reading, Source
from flowodds.workflow import Workflow

_ROUND = re.compile(r"round_\d+", re.IGNORECASE)


def round_folders(folder: Path) -> list[Path]:
    """Users rename run folders, so a run is known by its children."""
    return [child for child in list_folder(folder) if _ROUND.fullmatch(child.name) and child.is_dir()]


def graph_file(folder: Path) -> Path | None:
    return find_file(folder, "graph", ".py")


def is_round(folder: Path) -> bool:
    return graph_file(folder) is not None


def prompt_file(graph: Path) -> Path | None:
    """The sibling prompt.py, whatever graph.py imports: moved folders keep stale import paths."""
    return find_file(graph.parent, "prompt", ".py")


def read_source_file(path: Path) -> Workflow:
    """A round's graph.py, named after its folder, or any other file of workflow source."""
    code = read_text(path)
    is_graph = file_stem(path).lower() == "graph"
    prompts = prompt_file(path) if is_graph or "prompt_custom" in code else None
    id = path.absolute().parent.name if is_graph else file_stem(path)
    prompt_source = read_text(prompts) if prompts else ""
    try:
        return Workflow(id=id, code=code, prompts=prompt_source, origin=str(path))
    except InputError as error:
        raise located(str(path), error) from None


def rounds_in(folder: Path) -> list[Path]:
    """The rounds of a run, or the folder itself if it is a round."""
    return round_folders(folder) or ([folder] if is_round(folder) else [])


def run_workflows(source: Source, reading: Reading) -> Iterator[Workflow]:
    for folder in source.parts:
        file = graph_file(folder)
        if file is None:
            reading.on_skipped(f"{folder}: has no graph.py")
            continue
        try:
            workflow = read_source_file(file)
        except InputError as error:
            reading.on_refused(error)
            continue
        if reading.prefix:
            workflow.id = source.name if folder == source.path else reading.prefix + workflow.id
        yield workflow
