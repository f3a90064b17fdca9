"""flowodds import"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import click
from tqdm import tqdm

from flowodds.cli.messages import counted
from flowodds.cli.recorded import column_options, dropped_lines, report_refusals
from flowodds.dataset import Dataset
from flowodds.errors import InputError
from flowodds.escaping import terminal_text
from flowodds.readers import Columns, load_tasks, save_dataset
from flowodds.readers.collector import Dropped
from flowodds.readers.importing import import_runs

_MOST_RUNS_LISTED = 5


@click.command("import", short_help="Turn logs, tables and runs into a dataset.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", type=click.Path(path_type=Path), required=True, help="Folder to write.")
@click.option("--model", metavar="NAME", help="The LLM that executed workflows which name none.")
@click.option("--benchmark", metavar="NAME", help="The benchmark, if the path does not name it.")
@click.option("--tasks", metavar="PATH", help="The tasks of runs that record one score per workflow.")
@click.option("--task-field", metavar="NAME", help="The field of --tasks that holds the text.")
@click.option(
    "--manifest",
    "manifests",
    metavar="FILE",
    multiple=True,
    help="Import only the runs listed here, with their benchmark, model, family and fold. Repeatable.",
)
@click.option("--overwrite", is_flag=True, help="Replace a dataset already in DIR.")
@column_options
def import_(
    paths: tuple[str, ...],
    out: Path,
    model: str | None,
    benchmark: str | None,
    tasks: str | None,
    task_field: str | None,
    manifests: tuple[str, ...],
    overwrite: bool,
    columns: Columns,
) -> None:
    """Turn recorded results into one dataset.

    PATH is an Inspect, promptfoo or lm-evaluation-harness log, a table of results, an AFlow run, an ADAS or
    AdaptFlow archive, FLORA-Bench rows, a journal, or a folder of these.

    Outages and copied results are left out, and counted by reason. Exits with 1 if anything was unreadable.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: --out must be a folder")
    for name in ("workflows.jsonl", "tasks.jsonl", "outcomes.csv", "runs.jsonl", "dataset.json"):
        if (out / name).exists() and not overwrite:
            raise InputError(f"{out} already holds {name}; choose another folder, or pass --overwrite")
    dataset, dropped = import_runs(
        paths,
        manifests=manifests,
        model=model,
        benchmark=benchmark,
        tasks=load_tasks(tasks, field=task_field) if tasks else (),
        columns=columns,
        progress=lambda runs: tqdm(runs, unit="run", delay=1, leave=False, disable=None),
    )
    save_dataset(dataset, out)
    report_refusals(dropped)
    for line in summary_lines(dataset, dropped, out):
        click.echo(terminal_text(line))
    if dropped.errors:
        raise SystemExit(1)


def summary_lines(dataset: Dataset, dropped: Dropped, out: Path) -> Iterator[str]:
    yield (
        f"Wrote {counted(len(dataset.workflows), 'workflow')}, {counted(len(dataset.tasks), 'task')} and "
        f"{counted(len(dataset.outcomes), 'outcome')} from {counted(len(dataset.runs), 'run')} to {out}"
    )
    for run in dataset.runs.values():
        if "grading" in run.extra and len(dataset.runs) <= _MOST_RUNS_LISTED:
            yield f"Scores of {run.id} are by {run.extra['grading']} (see --metric)"
    yield from dropped_lines(dropped)
    if unmeasured := len(dataset.workflows.keys() - {outcome.workflow_id for outcome in dataset.outcomes}):
        yield f"Kept {counted(unmeasured, 'workflow')} without any outcome"
    if described := [id.removesuffix("/description") for id in dataset.tasks if id.endswith("/description")]:
        yield f"No task text for {', '.join(described[:5])}: a description stands in (see --tasks)"
