"""flowodds import"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import click
from tqdm import tqdm

from flowodds.cli.messages import ReadingLog, counted
from flowodds.dataset import Dataset
from flowodds.errors import InputError
from flowodds.escaping import terminal_text
from flowodds.readers import load_tasks, save_dataset
from flowodds.readers.collector import Dropped
from flowodds.readers.importing import import_runs


@click.command("import", short_help="Turn recorded runs into a dataset.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", type=click.Path(path_type=Path), required=True, help="Folder to write.")
@click.option("--model", metavar="NAME", help="The LLM that executed the workflows.")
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
def import_(
    paths: tuple[str, ...],
    out: Path,
    model: str | None,
    benchmark: str | None,
    tasks: str | None,
    task_field: str | None,
    manifests: tuple[str, ...],
    overwrite: bool,
) -> None:
    """Turn AFlow runs, ADAS or AdaptFlow archives, FLORA-Bench rows and journals into one dataset.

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
        progress=lambda runs: tqdm(runs, unit="run", delay=1, leave=False, disable=None),
    )
    save_dataset(dataset, out)
    log = ReadingLog()
    for error in dropped.errors:
        log.on_refused(error)
    log.close()
    for line in summary_lines(dataset, dropped, out):
        click.echo(terminal_text(line))
    if dropped.errors:
        raise SystemExit(1)


def summary_lines(dataset: Dataset, dropped: Dropped, out: Path) -> Iterator[str]:
    yield (
        f"Wrote {counted(len(dataset.workflows), 'workflow')}, {counted(len(dataset.tasks), 'task')} and "
        f"{counted(len(dataset.outcomes), 'outcome')} from {counted(len(dataset.runs), 'run')} to {out}"
    )
    for (unit, reason), count in dropped.counts.most_common():
        yield f"Dropped {counted(count, unit)}: {reason} (first: {dropped.first_places[unit, reason]})"
    if unmeasured := len(dataset.workflows.keys() - {outcome.workflow_id for outcome in dataset.outcomes}):
        yield f"Kept {counted(unmeasured, 'workflow')} without any outcome"
    if described := [id.removesuffix("/description") for id in dataset.tasks if id.endswith("/description")]:
        yield f"No task text for {', '.join(described[:5])}: a description stands in (see --tasks)"
