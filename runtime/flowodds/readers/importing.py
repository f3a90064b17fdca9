"""Turn other tools' runs into one dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import cast

from flowodds.dataset import Dataset, Run
from flowodds.errors import InputError
from flowodds.readers.collector import Collector, Dropped
from flowodds.readers.columns import USUAL, Columns
from flowodds.readers.files.paths import StrPath, display_name
from flowodds.readers.finding import find_sources
from flowodds.readers.run_info import Manifest, infer_runs
from flowodds.readers.source import Reading, Source
from flowodds.task import Task

Planned = tuple[Source, Run]


def load_dataset(
    path: StrPath | Sequence[StrPath], *, model: str | None = None, columns: Columns = USUAL
) -> Dataset:
    """Read a native dataset folder, or import whatever `flowodds import` takes, from one path or several.

    Rows that are no label, such as outages and copies, are left out. Anything unreadable raises.

    Args:
        model: the LLM of imported workflows that name none.
        columns: names the columns of a flat table, or the metric of a log.
    """
    paths = list(path) if isinstance(path, list | tuple) else [cast(StrPath, path)]
    return load_with_account(paths, model, columns)[0]


def load_with_account(
    paths: Sequence[StrPath], model: str | None, columns: Columns
) -> tuple[Dataset, Dropped]:
    """`load_dataset`, with what was left out."""
    sources, dropped = _found(paths, columns)
    if len(sources) == 1 and sources[0].format.read_whole and not model:
        return sources[0].format.read_whole(sources[0], dropped), dropped
    dataset, dropped = _import(sources, dropped, model=model)
    if dropped.errors:
        raise dropped.errors[0]
    return dataset, dropped


def import_runs(
    paths: Sequence[StrPath],
    *,
    manifests: Sequence[StrPath] = (),
    model: str | None = None,
    benchmark: str | None = None,
    tasks: Sequence[Task] = (),
    columns: Columns = USUAL,
    progress: Callable[[list[Planned]], Iterable[Planned]] = iter,
) -> tuple[Dataset, Dropped]:
    """Import every run under `paths`. With manifests, only the runs that they list.

    `model` and `benchmark` apply to runs that no manifest gives one. `tasks` are the tasks behind scores
    that cover a whole benchmark; without them, a description of the benchmark stands in.
    """
    return _import(*_found(paths, columns), manifests, model, benchmark, tasks, progress)


def _found(paths: Sequence[StrPath], columns: Columns) -> tuple[list[Source], Dropped]:
    dropped = Dropped()

    def on_skipped(message: str) -> None:
        place, _, reason = message.rpartition(": ")
        dropped.add("file", reason, place)

    return find_sources(paths, on_skipped, columns), dropped


def _import(
    sources: list[Source],
    dropped: Dropped,
    manifests: Sequence[StrPath] = (),
    model: str | None = None,
    benchmark: str | None = None,
    tasks: Sequence[Task] = (),
    progress: Callable[[list[Planned]], Iterable[Planned]] = iter,
) -> tuple[Dataset, Dropped]:
    collector = Collector(qualify=len(sources) > 1 or bool(manifests), benchmark_tasks=tasks)
    collector.dropped = dropped
    manifest = Manifest(manifests)
    plan = []
    for source, run in zip(sources, infer_runs(sources), strict=True):
        listed = manifest.find(source)
        if manifests and listed is None:
            collector.dropped.add("run", "not in a manifest", source.path)
            continue
        name = (listed and listed.benchmark) or benchmark or (None if source.format.is_log else run.benchmark)
        run = listed or run
        plan.append((source, replace(run, model=run.model or model, benchmark=name)))
    # Originals come first, so that they keep whatever their copies repeat.
    for source, run in progress(sorted(plan, key=lambda planned: not planned[1].primary)):
        try:
            _import_source(source, run, collector)
        except InputError as error:
            collector.dropped.errors.append(error)
    if not collector.dataset.workflows:
        raise (
            _why_nothing(sources, collector.dropped)
            if plan
            else _refusal(sources, "no run is listed in a manifest")
        )
    return collector.dataset, collector.dropped


def _why_nothing(sources: Sequence[Source], dropped: Dropped) -> InputError:
    if dropped.errors:
        return dropped.errors[0]
    for (unit, reason), place in dropped.first_places.items():
        if unit in ("log", "task"):
            return InputError(f"{place}: nothing to import, as {reason}")
    return _refusal(sources, "no workflows found")


def _refusal(sources: Sequence[Source], cause: str) -> InputError:
    return InputError(f"{', '.join(display_name(source.path) for source in sources[:3])}: {cause}")


def _import_source(source: Source, run: Run, collector: Collector) -> None:
    if source.format.read_whole:
        _merge(source.format.read_whole(source, collector.dropped), run, collector)
    elif source.format.collect:
        source.format.collect(source, run, collector)
    else:
        reading = Reading("", collector.dropped.errors.append, lambda message: None)
        for workflow in source.format.workflows(source, reading):
            collector.add_workflow(run, workflow)


def _merge(part: Dataset, run: Run, collector: Collector) -> None:
    """Add a dataset under the name of `run`, which also takes the outcomes that name no run."""
    dataset = collector.dataset
    workflow_ids = {id: collector.add_workflow(run, workflow) for id, workflow in part.workflows.items()}
    task_ids: dict[str | None, str | None] = {None: None}
    for id, task in part.tasks.items():
        # A task that both datasets have stays one task, so that holding it out holds it out of both.
        is_free = task.text and dataset.tasks.get(id, task).text == task.text
        task.id = task_ids[id] = id if is_free else collector.qualified(run, id)
        dataset.tasks.setdefault(task.id, task)
    run_ids: dict[str | None, str] = {None: run.id}
    for id, own in part.runs.items():
        run_ids[id] = collector.qualified(run, id)
        family = collector.qualified(run, own.family)
        dataset.runs[run_ids[id]] = replace(own, id=run_ids[id], family=family, model=own.model or run.model)
    if any(outcome.run is None for outcome in part.outcomes):
        dataset.runs[run.id] = run
    dataset.outcomes += [
        o._replace(workflow_id=workflow_ids[o.workflow_id], task_id=task_ids[o.task_id], run=run_ids[o.run])
        for o in part.outcomes
    ]
