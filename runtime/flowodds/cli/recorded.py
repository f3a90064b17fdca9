"""Recorded outcomes, as every command that learns from them reads them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import click

from flowodds.checks import check
from flowodds.cli.messages import ReadingLog, counted, say
from flowodds.dataset import Dataset
from flowodds.errors import InputError
from flowodds.findings import UNREADABLE
from flowodds.readers.collector import Dropped
from flowodds.readers.columns import Columns
from flowodds.readers.files.paths import StrPath
from flowodds.readers.importing import import_runs, load_with_account
from flowodds.workflow import Workflow

_COLUMN_OPTIONS = (
    click.option("--task-column", metavar="NAME", help="In a table of results, the column of the task text."),
    click.option(
        "--score-column",
        "--metric",
        metavar="NAME",
        help="The column of the score; in a log, the scorer or metric to take in place of the first.",
    ),
    click.option("--prompt-column", metavar="NAME", help="The column of the prompt."),
    click.option("--model-column", metavar="NAME", help="The column of the LLM."),
    click.option("--cost-column", metavar="NAME", help="The column of the cost."),
    click.option("--seconds-column", metavar="NAME", help="The column of the latency."),
    click.option(
        "--candidate-column",
        "candidate_columns",
        metavar="NAME",
        multiple=True,
        help="In a wide table, one candidate's column. Repeatable. Default: all that hold scores.",
    ),
    click.option(
        "--headers",
        type=click.Choice(["prompts", "models"]),
        help="What the headers of a wide table are. Default: LLMs where they look like one.",
    ),
)


def column_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that name a table's columns. The command gets them as one argument, `columns`."""

    @wraps(command)
    def with_columns(
        *arguments: Any, candidate_columns: tuple[str, ...], headers: Any, **options: Any
    ) -> None:
        roles = ("task", "score", "prompt", "model", "cost", "seconds")
        names = {role: options.pop(f"{role}_column") for role in roles}
        if candidate_columns and names["score"]:
            raise click.UsageError(
                "--score-column is for a long table, and --candidate-column for a wide one"
            )
        command(
            *arguments, columns=Columns(**names, candidates=candidate_columns, headers=headers), **options
        )

    for option in reversed(_COLUMN_OPTIONS):
        option(with_columns)
    return with_columns


def read_recorded(paths: Sequence[StrPath], **options: Any) -> tuple[Dataset, int]:
    """A dataset with some outcomes, and how many inputs were unreadable. Says what was left out.

    `options` are those of `import_runs`.
    """
    dataset, dropped = import_runs(paths, **options)
    report_refusals(dropped)
    for line in dropped_lines(dropped):
        say(line)
    if not dataset.outcomes:
        names = ", ".join(map(str, paths[:3]))
        raise InputError(f"{names}: there are workflows, but no outcomes to learn from")
    return dataset, len(dropped.errors)


def read_strictly(paths: Sequence[StrPath], *, model: str | None = None, columns: Columns) -> Dataset:
    """Like `load_dataset`, which raises at anything unreadable, and says what was left out."""
    dataset, dropped = load_with_account(paths, model, columns)
    for line in dropped_lines(dropped):
        say(line)
    return dataset


def readable_part(dataset: Dataset) -> tuple[Dataset, int]:
    """What can be learned from, and how many workflows that leaves out. Says which, and why."""
    unknown = {workflow.id for workflow in unreadable_among(dataset.workflows.values())}
    kept = [outcome for outcome in dataset.outcomes if outcome.workflow_id not in unknown]
    if dataset.outcomes and not kept:
        raise InputError("none of the measured workflows can be read, so there is nothing to learn from")
    if unknown:
        lost = counted(len(dataset.outcomes) - len(kept), "outcome")
        say(f"Left out {counted(len(unknown), 'workflow')} whose source cannot be read, with {lost}")
    workflows = {id: workflow for id, workflow in dataset.workflows.items() if id not in unknown}
    return replace(dataset, workflows=workflows, outcomes=kept), len(unknown)


def unreadable_among(workflows: Iterable[Workflow]) -> set[Workflow]:
    """Those whose source is of an unknown kind. Each is refused by name."""
    log, found = ReadingLog(), set()
    for workflow in workflows:
        for finding in () if workflow.code is None else check(workflow):
            if finding.code == UNREADABLE:
                found.add(workflow)
                log.on_refused(InputError(f"{workflow.label}: {finding.message}"))
    log.close()
    return found


def report_refusals(dropped: Dropped) -> None:
    log = ReadingLog()
    for error in dropped.errors:
        log.on_refused(error)
    log.close()


def dropped_lines(dropped: Dropped) -> Iterator[str]:
    for (unit, reason), count in dropped.counts.most_common():
        yield f"Dropped {counted(count, unit)}: {reason} (first: {dropped.first_places[unit, reason]})"
