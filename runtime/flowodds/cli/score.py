"""flowodds score"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click

from flowodds.cli.destinations import require_writable, text_output
from flowodds.cli.messages import ReadingLog, counted, progress_bar, say
from flowodds.cli.scoring import formats
from flowodds.cli.scoring.batches import Job, in_batches
from flowodds.cli.scoring.local_engine import score_locally
from flowodds.cli.scoring.ranking import Ranking
from flowodds.inference.llms import LlmTable
from flowodds.readers import iter_workflows, load_tasks
from flowodds.storage.atomic import replacing_file
from flowodds.task import Task

_FORMATS = ("table", "jsonl", "csv", "parquet")
_WORKFLOWS_DRAWN_IN_REPORT = 10
_FILE = click.Path(path_type=Path)


@click.command(short_help="Rank workflows by their predicted score.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--tasks", "tasks_path", metavar="PATH", required=True, help="A file or folder of tasks.")
@click.option("--task-field", metavar="NAME", help="The field that holds each task's text.")
@click.option("--model", metavar="NAME", help="The LLM that would execute workflows which name none.")
@click.option("--llms", metavar="FILE", help="Your own abilities and prices for the LLM table.")
@click.option("--top", metavar="N", type=click.IntRange(min=1), help="Show only the best N.")
@click.option(
    "--format", "format_", type=click.Choice(_FORMATS), help="Default: by --out's suffix, or table."
)
@click.option("--out", metavar="FILE", type=_FILE, help="Write here instead of to standard output.")
@click.option("--report", metavar="FILE", type=_FILE, help="Also write a self-contained HTML report.")
@click.option(
    "--scorer", "scorer_path", metavar="DIR", help="A model folder to use instead of the shipped one."
)
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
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
    format_ = format_ or _format_of(out)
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
    batches = in_batches(iter_workflows(paths, on_refused=log.on_refused, on_skipped=log.on_skipped))
    job = Job(
        [Task(task.text) for task in load_tasks(tasks_path, field=task_field)],
        model,
        scorer_path,
        device,
        LlmTable.load(llms).overrides,
    )
    if engine == "ray":
        from flowodds.cli.scoring.ray_engine import score_on_ray

        results = score_on_ray(job, batches, workers, ray_address)
    else:
        results = score_locally(job, batches, workers)

    with closing(Ranking(_WORKFLOWS_DRAWN_IN_REPORT if report else 0)) as ranking, closing(results):
        with progress_bar("Scoring", "workflows") as bar:
            for batch, result in results:
                ranking.add(batch, result)
                bar.update(len(batch))
        log.close()
        if len(ranking):
            _write_ranking(ranking, job, top, format_, out)
            if report:
                from flowodds.cli.report import render_report

                with text_output(report) as file:
                    file.write(render_report(ranking, job, top=top, refused=log.refused))
    if log.refused:
        raise SystemExit(1)


def _format_of(out: Path | None) -> str:
    suffix = out.suffix.lower().removeprefix(".") if out else ""
    if suffix in ("", "txt"):
        return "table"
    if suffix not in _FORMATS:
        raise click.UsageError("--out must end in .txt, .jsonl, .csv or .parquet, unless --format is given")
    return suffix


def _write_ranking(ranking: Ranking, job: Job, top: int | None, format_: str, out: Path | None) -> None:
    rows = ranking.rows(top)
    if format_ == "parquet" and out:
        with replacing_file(out) as partial:
            formats.write_parquet(rows, partial)
    else:
        write = {"table": formats.write_table, "jsonl": formats.write_jsonl, "csv": formats.write_csv}[
            format_
        ]
        with text_output(out, for_people=format_ == "table") as file:
            write(rows, file)
            if format_ == "table":
                file.write("\n" + "".join(line + "\n" for line in _caveats(ranking, job)))
                return
    for line in _caveats(ranking, job):
        say(line)


def _caveats(ranking: Ranking, job: Job) -> Iterator[str]:
    yield (
        f"These scores are predictions for {counted(len(ranking), 'workflow')} on "
        f"{counted(len(job.tasks), 'task')}; nothing was run."
    )
    yield "Trust the order within one framework more than the level, which depends on your grader."
    if ranking.unfamiliar_tasks:
        yield f"Unlike the training data: {ranking.unfamiliar_tasks:,} of {counted(len(job.tasks), 'task')}."
