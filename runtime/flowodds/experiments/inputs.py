"""The candidates and tasks of a race or a comparison."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from flowodds.errors import InputError
from flowodds.readers import iter_workflows, load_tasks
from flowodds.readers.finding import find_sources
from flowodds.readers.formats import python
from flowodds.readers.source import OnSkipped
from flowodds.task import Task
from flowodds.workflow import Workflow

_PLACEHOLDER = re.compile(r"\{ *([^\W\d][\w -]*?) *\}")


class Candidate(NamedTuple):
    """`label` is unique: the workflow's id, and its LLM where those differ."""

    label: str
    workflow: Workflow


def read_workflows(
    paths: Sequence[str], others: Iterable[str | None], on_skipped: OnSkipped
) -> list[Workflow]:
    """`others` are the command's other files, which are no candidates even if they lie among them."""
    excluded = {Path(other).resolve() for other in others if other and os.path.isfile(other)}
    files = [file for path in paths for file in _source_files(path, excluded) or [path]]
    workflows = [
        workflow
        for workflow in iter_workflows(files, on_skipped=on_skipped)
        if not (workflow.origin and Path(workflow.origin).resolve() in excluded - set(map(_resolved, paths)))
    ]
    if not workflows:
        raise InputError(f"{', '.join(paths)}: no candidates found")
    return workflows


def on_each_llm(workflows: Sequence[Workflow], llms: Sequence[str]) -> list[Workflow]:
    """A workflow that names its own LLM keeps it."""
    entered = []
    for workflow in workflows:
        for llm in [None] if workflow.model or not llms else dict.fromkeys(llms):
            entered.append(Workflow.from_dict({**workflow.to_dict(), "model": llm}) if llm else workflow)
            entered[-1].origin = workflow.origin
    return entered


def labelled(workflows: Sequence[Workflow]) -> list[Candidate]:
    llms_differ = len({workflow.model for workflow in workflows}) > 1
    names = [
        f"{w.id} @ {w.model}" if llms_differ and w.model and not w.id.endswith(f"@{w.model}") else w.id
        for w in workflows
    ]
    copies: Counter[str] = Counter()
    candidates = []
    for name, workflow in zip(names, workflows, strict=True):
        copies[name] += 1
        candidates.append(Candidate(name if copies[name] == 1 else f"{name} ({copies[name]})", workflow))
    return candidates


def read_tasks(path: str, field: str | None, workflows: Sequence[Workflow]) -> tuple[list[Task], str | None]:
    """The tasks, and the field of their text. If no field has a usual name, a placeholder may name it."""
    try:
        return load_tasks(path, field=field), field
    except InputError as error:
        if field or path == "-" or "--task-field" not in str(error):
            raise
        prompts = (node.prompt for workflow in workflows if workflow.code is None for node in workflow.nodes)
        found = []
        for name in dict.fromkeys(name for prompt in prompts for name in _PLACEHOLDER.findall(prompt)):
            try:
                found.append((load_tasks(path, field=name), name))
            except InputError:
                continue
        if not found:
            raise
    return max(found, key=lambda read: sum(len(task.text) for task in read[0]))


def _resolved(path: str) -> Path:
    return Path(path).resolve()


def _source_files(path: str, excluded: set[Path]) -> list[str]:
    """A folder of nothing but Python holds a candidate a file, whether or not flowodds can read them."""
    files = [
        str(file)
        for file in sorted(Path(path).glob("*.py"))
        if not file.name.startswith(("_", ".", "test_", "conftest")) and file.resolve() not in excluded
    ]
    try:
        sources = find_sources([path], lambda message: None) if files else []
    except InputError:
        return files
    is_flat = all(source.format is python.FORMAT and source.path.parent == Path(path) for source in sources)
    return files if is_flat else []
