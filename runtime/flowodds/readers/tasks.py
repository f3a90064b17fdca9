"""Tasks from a file or a folder."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from flowodds.errors import InputError
from flowodds.readers.files.paths import (
    StrPath,
    display_name,
    existing_path,
    file_stem,
    file_type,
    find_file,
    list_folder,
)
from flowodds.readers.files.records import JSON_TYPES, RECORD_TYPES
from flowodds.readers.formats.aflow.results import evaluated_tasks
from flowodds.readers.formats.aflow.rounds import rounds_in
from flowodds.readers.formats.registry import FORMATS
from flowodds.readers.importing import load_dataset
from flowodds.readers.source import Probe
from flowodds.readers.task_files import TASK_TYPES, read_task_file
from flowodds.task import Task

_NOT_TASKS = ("readme", "license", "licence", "requirements")


def load_tasks(path: StrPath, *, field: str | None = None) -> list[Task]:
    """Read tasks from JSON, JSON Lines, Parquet, CSV, TSV, plain text (one a line) or a folder of them.

    A dataset folder gives its tasks, and an AFlow run or a log those that were evaluated.
    "-" is standard input.
    `field` names the field that holds the text; a row's other fields become the dict `Task.data`.
    """
    source = existing_path(path)
    if not field and _is_log(source):
        return list(load_dataset(source).tasks.values())
    tasks = _folder_tasks(source, field) if source.is_dir() else read_task_file(source, field)
    if not tasks:
        raise InputError(f"{display_name(source)}: no tasks found")
    return tasks


def _is_log(path: Path) -> bool:
    """Whether it is an evaluation log, or a folder whose first file is one."""
    files = (file for file in list_folder(path) if file.is_file()) if path.is_dir() else iter([path])
    first = next((file for file in files if file_type(file) in (*JSON_TYPES, ".eval")), None)
    probe = Probe(first, is_named=True) if first else None
    return probe is not None and any(f.is_log and not f.is_loose and f.claims_file(probe) for f in FORMATS)


def _folder_tasks(folder: Path, field: str | None) -> list[Task]:
    if rounds := rounds_in(folder):
        return evaluated_tasks(rounds)
    if find_file(folder, "workflows", *RECORD_TYPES):
        file = find_file(folder, "tasks", *TASK_TYPES)
        if file is None:
            raise InputError(f"{folder}: this dataset has no tasks.jsonl")
        return read_task_file(file, field)
    tasks: list[Task] = []
    texts: dict[str, str] = {}
    for file in _task_files(folder):
        for task in read_task_file(file, field):
            # Files often number their tasks from zero again.
            if texts.setdefault(task.id, task.text) != task.text:
                task.id = f"{file.relative_to(folder).with_name(file_stem(file)).as_posix()}/{task.id}"
            tasks.append(task)
    return tasks


def _task_files(folder: Path) -> Iterator[Path]:
    for child in list_folder(folder):
        if child.is_dir() and not child.is_symlink():
            yield from _task_files(child)
        elif file_type(child) in TASK_TYPES and file_stem(child).lower() not in _NOT_TASKS:
            yield child
