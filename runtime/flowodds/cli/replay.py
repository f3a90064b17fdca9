"""`flowodds replay`."""

from __future__ import annotations

import json
from fnmatch import fnmatchcase
from pathlib import Path

import click

from flowodds.cli.recorded import column_options, read_strictly
from flowodds.errors import InputError
from flowodds.escaping import terminal_text
from flowodds.readers import Columns

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _parse_budgets(context: click.Context, parameter: click.Parameter, text: str) -> list[float]:
    try:
        shares = sorted({float(part.strip().removesuffix("%")) / 100 for part in text.split(",")})
    except ValueError:
        shares = []
    if not shares or not all(0 < share <= 5 for share in shares):
        raise click.BadParameter("give percentages above 0 and up to 500, such as 5,10,20")
    return shares


@click.command(short_help="Show what racing would have saved on recorded outcomes.")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--budgets",
    "shares",
    metavar="LIST",
    default="2.5,5,10,20",
    show_default=True,
    callback=_parse_budgets,
    help="Percentages of one full pass.",
)
@click.option("--seeds", metavar="N", type=click.IntRange(min=1), default=30, show_default=True)
@click.option("--run", "patterns", metavar="GLOB", multiple=True, help="Only the runs whose id matches.")
@click.option(
    "--scorer", "scorer_path", type=_FOLDER, help="A model folder to use instead of the shipped one."
)
@click.option("--fold-scorers", type=_FOLDER, help="Judge each run of fold N with the model in fold-N here.")
@click.option("--no-scorer", is_flag=True, help="Compare only the methods that need no predictions.")
@click.option("--stress", is_flag=True, help="Also race with reversed and with random predictions.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw regret against budget.")
@click.option("--format", "format_", type=click.Choice(["table", "json"]), default="table", show_default=True)
@click.option("--workers", metavar="N", type=click.IntRange(min=1), default=1, help="Replay N runs at once.")
@click.option("--model", metavar="NAME", help="The LLM that executed workflows which name none.")
@column_options
def replay(
    paths: tuple[Path, ...],
    shares: list[float],
    seeds: int,
    patterns: tuple[str, ...],
    scorer_path: Path | None,
    fold_scorers: Path | None,
    no_scorer: bool,
    stress: bool,
    plot: Path | None,
    format_: str,
    workers: int,
    model: str | None,
    columns: Columns,
) -> None:
    """Race on the outcomes recorded in PATH, anything that `flowodds import` reads, beside the baselines.

    No LLM is called: an evaluation returns one of the recorded outcomes. A scorer that was trained on
    these runs has seen the answers, and will look better than it is.
    """
    from flowodds.racing.replay.plot import new_figure, save_plot
    from flowodds.racing.replay.recorded import recorded_runs
    from flowodds.racing.replay.report import render, summarise
    from flowodds.racing.replay.study import play_runs, predict_runs

    if bool(scorer_path) + bool(fold_scorers) + no_scorer > 1:
        raise click.UsageError("give only one of --scorer, --fold-scorers and --no-scorer")
    if stress and no_scorer:
        raise click.UsageError("--stress spoils a scorer's predictions, so it cannot go with --no-scorer")
    if plot:
        new_figure(plot)
        plot.parent.mkdir(parents=True, exist_ok=True)

    def wanted(run_id: str) -> bool:
        return not patterns or any(fnmatchcase(run_id, pattern) for pattern in patterns)

    found, skipped = recorded_runs(read_strictly(paths, model=model, columns=columns), min_candidates=2)
    runs = [recorded for recorded in found if wanted(recorded.run.id)]
    for run_id in filter(wanted, skipped):
        click.echo(terminal_text(f"Skipped {run_id}: {skipped[run_id]}"), err=True)
    if not runs:
        cause = "no run can be replayed: that takes two candidates with differing scores on the same tasks"
        raise InputError(f"{paths[0]}: {'no run matches --run' if found else cause}")
    for recorded in runs:
        (candidates, tasks), whole = recorded.counts.shape, recorded.whole
        if recorded.run.source == "journal" and (candidates, tasks) != whole:
            note = (
                f"{recorded.run.id}: replaying {candidates:,} of {whole[0]:,} candidates on {tasks:,} of "
                f"{whole[1]:,} tasks; the other pairs were not all measured. The race chose these for being "
                "close, so they do not stand for the whole field."
            )
            click.echo(terminal_text(note), err=True)
    priors = None if no_scorer else predict_runs(runs, model_folder=scorer_path, fold_models=fold_scorers)
    played = play_runs(runs, priors, shares, seeds, stress=stress, workers=workers)
    report = summarise(played, shares)
    click.echo(json.dumps(report) if format_ == "json" else render(report))
    if plot:
        save_plot(report, plot)
