"""flowodds score"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import click

from flowodds.batch import Ranking, Ray, formats, save_ranking, score_all
from flowodds.cli.destinations import require_writable, text_output
from flowodds.cli.messages import ReadingLog, progress_bar, say
from flowodds.inference.device import DEVICES
from flowodds.readers import iter_workflows, load_tasks
from flowodds.scorer import Scorer

_FILE = click.Path(path_type=Path)


@click.command(short_help="Rank workflows by their predicted score.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--tasks", "tasks_path", metavar="PATH", required=True, help="A file or folder of tasks.")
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
@click.option("--device", type=click.Choice(DEVICES), default="auto", show_default=True)
@click.option("--engine", type=click.Choice(["local", "ray"]), default="local", show_default=True)
@click.option("--workers", metavar="N", type=click.IntRange(min=1), help="Default: by cores and input size.")
@click.option(
    "--ray-address", metavar="ADDRESS", help="Join this Ray cluster instead of starting a local one."
)
def score(
    paths: tuple[str, ...],
    tasks_path: str,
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
    if tasks_path == "-" and "-" in paths:
        raise click.UsageError("standard input can give the workflows or the tasks, but not both")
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
            require_writable(path, option, (*paths, tasks_path))

    log = ReadingLog()
    workflows = iter_workflows(paths, on_refused=log.on_refused, on_skipped=log.on_skipped)
    tasks = load_tasks(tasks_path, field=task_field)
    ray = Ray(ray_address, device) if engine == "ray" else None
    scorer = Scorer.load(scorer_path, device="cpu" if ray else device, llms=llms)
    with _ray_on_stderr() if ray else nullcontext(), progress_bar("Scoring", "workflows") as bar:
        ranking = score_all(
            workflows, tasks, scorer=scorer, model=model, workers=workers, ray=ray, progress=bar.update
        )
    with ranking:
        log.close()
        if len(ranking):
            _write_ranking(ranking, top, format_, out)
            if report:
                from flowodds.report import render_report

                with text_output(report) as file:
                    file.write(render_report(ranking, top=top, refused=log.refused))
    if log.refused:
        raise SystemExit(1)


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
