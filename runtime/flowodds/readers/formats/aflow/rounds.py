"""The workflows of an AFlow run, of either era or of a fork."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from flowodds.errors import InputError
from flowodds.readers.files.decoding import read_text
from flowodds.readers.files.paths import file_stem, find_file, list_folder
from flowodds.readers.files.records import located
from flowodds.readers.source import Reading, Source
from flowodds.tracing import kind_of_source
from flowodds.workflow import Workflow

_ROUND = re.compile(r"round_\d+", re.IGNORECASE)
_IMPORTS_PROMPTS = re.compile(r"^(?:from|import) (?:[\w.]*\.|\. import )?(prompts?)\b", re.MULTILINE)


def round_folders(folder: Path) -> list[Path]:
    """Users rename run folders, so a run is known by its children."""
    return [child for child in list_folder(folder) if _ROUND.fullmatch(child.name) and child.is_dir()]


def graph_file(folder: Path) -> Path | None:
    return find_file(folder, "graph", ".py")


def is_round(folder: Path) -> bool:
    """Other frameworks call a file graph.py too, and the files beside it may be candidates of their own."""
    if (graph := graph_file(folder)) is None:
        return False
    try:
        return bool(_ROUND.fullmatch(folder.name)) or kind_of_source(read_text(graph)) in (None, "aflow")
    except InputError:
        return True  # so that reading it reports the damage


def prompt_file(source: Path, code: str) -> Path | None:
    """For AFlow it is the sibling prompt.py, whatever is imported: moved folders keep stale import paths."""
    is_aflow = file_stem(source).lower() == "graph" or "prompt_custom" in code
    if is_aflow and (sibling := find_file(source.parent, "prompt", ".py")):
        return sibling
    if "template.prompt " in code and (template := _template_folder(source)):  # as MaAS has it
        return find_file(template, "prompt", ".py")
    imported = _IMPORTS_PROMPTS.search(code)
    return find_file(source.parent, imported[1], ".py") if imported else None


def _template_folder(source: Path) -> Path | None:
    """Beside the file, or beside its round. Test rounds use that of the run that they are named after."""
    folder = source.absolute().parent
    run = folder.parent
    places = [folder, run, run.parent / run.name.removesuffix("_test")]
    templates = (
        place / "template" for place in (places if file_stem(source).lower() == "graph" else [folder])
    )
    return next((t for t in templates if t.is_dir() and find_file(t, "operator", ".py")), None)


def _read_operators(source: Path) -> str:
    """The template's operators, after the models of their replies."""
    template = _template_folder(source)
    files = [find_file(template, stem, ".py") for stem in ("operator_an", "operator")] if template else []
    return "\n".join(read_text(file) for file in files if file)


def read_source_file(path: Path) -> Workflow:
    """A round's graph.py, named after its folder, or any other file of workflow source."""
    code = read_text(path)
    id = path.absolute().parent.name if file_stem(path).lower() == "graph" else file_stem(path)
    prompts = read_text(file) if (file := prompt_file(path, code)) else ""
    operators = _read_operators(path) if "operator" in code else ""
    try:
        return Workflow(id=id, code=code, prompts=prompts, operators=operators, origin=str(path))
    except InputError as error:
        raise located(str(path), error) from None


def rounds_in(folder: Path) -> list[Path]:
    """The rounds of a run, or the folder itself if it is a round. MaAS keeps graph.py above its rounds."""
    rounds = round_folders(folder)
    return [folder] if not any(map(graph_file, rounds)) and is_round(folder) else rounds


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
