"""flowodds score"""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import click

from flowodds.batch import Ranking, Ray, formats, save_ranking, score_all
from flowodds.cli.destinations import require_writable, text_output
from flowodds.cli.messages import ReadingLog, progress_bar, say
from flowodds.cli.recorded import column_options, read_recorded, readable_part
from flowodds.dataset import Dataset
from flowodds.errors import InputError
from flowodds.escaping import counted
from flowodds.inference.device import DEVICES
from flowodds.readers import Columns, iter_workflows, load_tasks
from flowodds.scorer import Scorer
from flowodds.task import Task

_FILE = click.Path(path_type=Path)


@click.command(short_help="Rank workflows by their predicted score.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--tasks", "tasks_path", metavar="PATH", help="A file or folder of tasks. Default: --known's.")
@click.option(
    "--known",
    metavar="PATH",
    multiple=True,
    help="Adapt to these results first: anything that `flowodds import` reads. Repeatable.",
)
@click.option("--task-field", metavar="NAME", help="The field that holds each task's text.")
@click.option("--model", metavar="NAME", help="The LLM that would execute workflows which name none.")
@click.option("--llms", metavar="FILE", help="Your own abilities and prices for the LLM table.")
@click.option("--top", metavar="N", type=click.IntRange(min=1), help="Show only the best N.")
@click.option(
    "--format", "format_", type=click.Choice(formats.FORMATS), help="Default: by --out's suffix, or table."
)
@click.option("--out", metavar="FILE", type=_FILE, help="Write here instead of to standard output.")
@click.option("--report", metavar="FILE", type=_FILE, help="Also write a self-contained HTML report.")
@click.option(
    "--scorer", "scorer_path", metavar="DIR", help="A model folder to use instead of the shipped one."
)
@click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="auto",
    show_default=True,
    help="`flowodds doctor` shows which work here.",
)
@click.option("--engine", type=click.Choice(["local", "ray"]), default="local", show_default=True)
@click.option(
    "--workers",
    metavar="N",
    type=click.IntRange(min=1),
    help="Processes, or at most so many Ray actors. Default: by cores and input size.",
)
@click.option(
    "--ray-address", metavar="ADDRESS", help="Join this Ray cluster instead of starting a local one."
)
@column_options
def score(
    paths: tuple[str, ...],
    tasks_path: str | None,
    known: tuple[str, ...],
    columns: Columns,
    task_field: str | None,
    model: str | None,
    llms: str | None,
    top: int | None,
    format_: str | None,
    out: Path | None,
    report: Path | None,
    scorer_path: str | None,
    device: str,
    engine: str,
    workers: int | None,
    ray_address: str | None,
) -> None:
    """Rank workflows by their predicted mean score on some tasks. Nothing is executed, and no LLM is called.

    PATH is an AFlow run or round, an ADAS or AdaptFlow archive, FLORA-Bench rows, native JSON, JSON Lines or
    Parquet, a folder of these, or - for standard input. If a candidate is refused, the rest are still scored
    and the exit status is 1.
    """
    out = None if out == Path("-") else out
    format_ = format_ or (formats.format_of(out) if out else "table")
    if format_ is None:
        raise click.UsageError("--out must end in .txt, .jsonl, .csv or .parquet, unless --format is given")
    if tasks_path is None and not known:
        raise click.UsageError("Missing option '--tasks' (or give --known results that hold the tasks).")
    if ("-" in paths) + (tasks_path == "-") + ("-" in known) > 1:
        raise click.UsageError(
            "standard input can give the workflows, the tasks or the results, but only one"
        )
    if ray_address and engine != "ray":
        raise click.UsageError("--ray-address needs --engine ray")
    if out and report and out.resolve() == report.resolve():
        raise click.UsageError("--out and --report name the same file")
    if format_ == "parquet":
        if out is None:
            raise click.UsageError("--format parquet needs --out FILE")
        formats.require_parquet()
    for option, path in (("--out", out), ("--report", report)):
        if path:
            require_writable(path, option, (*paths, *known, tasks_path or ""))

    log = ReadingLog()
    workflows = iter_workflows(paths, on_refused=log.on_refused, on_skipped=log.on_skipped)
    tasks = load_tasks(tasks_path, field=task_field) if tasks_path else []
    ray = Ray(ray_address, device) if engine == "ray" else None
    scorer = Scorer.load(scorer_path, device="cpu" if ray else device, llms=llms)
    unreadable = 0
    if known:
        dataset, unreadable = read_recorded(known, model=model, tasks=tasks, columns=columns)
        tasks = tasks or _tasks_of(dataset, known)
        dataset, unknown = readable_part(dataset)
        unreadable += unknown
        model = model or _usual_llm(dataset)
        scorer = scorer.adapt(dataset, model=model)
        measured = counted(len({outcome.workflow_id for outcome in dataset.outcomes}), "workflow")
        say(f"Adapted to {counted(len(dataset.outcomes), 'outcome')} of {measured} in {', '.join(known)}.")
    with _ray_on_stderr() if ray else nullcontext(), progress_bar("Scoring", "workflows") as bar:
        ranking = score_all(
            workflows,
            tasks,
            scorer=scorer,
            model=model,
            workers=workers,
            ray=ray,
            progress=bar.update,
            on_refused=log.on_refused,
        )
    with ranking:
        log.close()
        if len(ranking):
            if report:  # First, since a reader such as `head` may end the command.
                from flowodds.report import render_ranking

                with text_output(report) as file:
                    file.write(render_ranking(ranking, top=top, refused=log.refused))
            _write_ranking(ranking, top, format_, out)
    if log.refused or unreadable:
        raise SystemExit(1)


def _tasks_of(dataset: Dataset, known: tuple[str, ...]) -> list[Task]:
    if tasks := [task for task in dataset.tasks.values() if task.text]:
        return tasks
    raise InputError(f"{', '.join(known)}: these results do not hold the text of their tasks; give --tasks")


def _usual_llm(dataset: Dataset) -> str | None:
    """New candidates that name no LLM are presumably meant for the one that the known ones ran on."""
    runs = {name: run.model for name, run in dataset.runs.items()}
    llms = Counter(
        dataset.workflows[outcome.workflow_id].model or runs.get(outcome.run or "")
        for outcome in dataset.outcomes
    )
    [(usual, _)] = llms.most_common(1)
    if usual and len(llms) > 1:
        say(f"Workflows that name no LLM are scored for {usual}, which has most results; see --model.")
    return usual


def _write_ranking(ranking: Ranking, top: int | None, format_: str, out: Path | None) -> None:
    if out:
        save_ranking(ranking, out, format=format_, top=top)
    else:
        with text_output(None, for_people=format_ == "table") as file:
            formats.write_text(ranking, file, format_, top)
    if format_ != "table":
        for line in formats.caveats(ranking):
            say(line)


@contextmanager
def _ray_on_stderr() -> Iterator[None]:
    """Ray logs to standard output, from C++ too, and the ranking is about to go there."""
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
