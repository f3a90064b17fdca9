"""flowodds adapt"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from flowodds.cli.messages import counted
from flowodds.cli.recorded import column_options, read_recorded, readable_part
from flowodds.errors import InputError
from flowodds.escaping import terminal_text
from flowodds.readers import Columns, load_tasks

if TYPE_CHECKING:
    from flowodds.learning.holdout import Check


@click.command(short_help="Correct the scorer by your own outcomes.")
@click.argument("paths", metavar="DATA...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", type=click.Path(path_type=Path), required=True, help="Folder to write.")
@click.option(
    "--scorer",
    "--from",
    "scorer_path",
    metavar="DIR",
    help="A model folder to use instead of the shipped one. An adapted one keeps what it has learned.",
)
@click.option("--model", metavar="NAME", help="The LLM that executed workflows which name none.")
@click.option("--llms", metavar="FILE", help="Your own abilities and prices for the LLM table.")
@click.option("--benchmark", metavar="NAME", help="The benchmark, if the path does not name it.")
@click.option("--tasks", metavar="PATH", help="The tasks of runs that record one score per workflow.")
@click.option("--task-field", metavar="NAME", help="The field of --tasks that holds the text.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
@click.option("--check/--no-check", default=True, help="Test on withheld workflows whether adapting helps.")
@click.option("--overwrite", is_flag=True, help="Replace an adapted scorer already in DIR.")
@column_options
def adapt(
    paths: tuple[str, ...],
    out: Path,
    scorer_path: str | None,
    model: str | None,
    llms: str | None,
    benchmark: str | None,
    tasks: str | None,
    task_field: str | None,
    device: str,
    check: bool,
    overwrite: bool,
    columns: Columns,
) -> None:
    """Save a scorer that has learned from measured outcomes. Use it with `flowodds score --scorer DIR`.

    DATA is an evaluation log, a table, a journal, or anything else that `flowodds import` reads. If some
    is unreadable, the rest is still used and the exit status is 1.
    """
    from flowodds.learning.folder import require_replaceable
    from flowodds.learning.holdout import LEAST_WORKFLOWS, check_adapting
    from flowodds.scorer import Scorer

    require_replaceable(out)
    if out.exists() and any(out.iterdir()) and not overwrite:
        raise InputError(f"{out} already holds an adapted scorer; choose another folder, or pass --overwrite")
    scorer = Scorer.load(scorer_path, device=device, llms=llms)
    given_tasks = load_tasks(tasks, field=task_field) if tasks else ()
    dataset, unreadable = read_recorded(
        paths, model=model, benchmark=benchmark, tasks=given_tasks, columns=columns
    )
    dataset, unknown = readable_part(dataset)
    scorer.adapt(dataset, model=model).save(out)
    workflows = len({outcome.workflow_id for outcome in dataset.outcomes})
    read = f"{counted(len(dataset.outcomes), 'outcome')} of {counted(workflows, 'workflow')}"
    click.echo(terminal_text(f"Adapted to {read}, and wrote {out}"))
    if check:
        found = check_adapting(
            dataset, model, scorer.predict, lambda part: scorer.adapt(part, model=model).predict
        )
        too_few = f"Whether it helps is unknown: a check needs {LEAST_WORKFLOWS} different workflows."
        click.echo("\n".join(_findings(found)) if found else too_few)
    if unreadable or unknown:
        raise SystemExit(1)


def _findings(check: Check) -> Iterator[str]:
    yield f"Checked on {counted(check.workflows, 'workflow')}, each withheld from the scorer that judged it:"
    before, after, margin = check.error
    verdict = _verdict(before - after, margin)
    yield f"  Error of the mean score: {before:.3f} before, {after:.3f} after ({verdict})"
    if check.order is None:
        yield "  Pairs ranked right: unknown, since too few workflows of one run differ in score"
        return
    before, after, margin = check.order
    yield f"  Pairs ranked right: {before:.0%} before, {after:.0%} after ({_verdict(after - before, margin)})"


def _verdict(gain: float, margin: float) -> str:
    if abs(gain) <= margin:
        return "no clear change"
    return "better" if gain > 0 else "worse"
