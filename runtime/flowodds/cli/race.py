"""flowodds race"""

from __future__ import annotations

import functools
from typing import Any

import click

from flowodds.cli import measuring
from flowodds.cli.measuring import option
from flowodds.cli.recorded import column_options
from flowodds.errors import FlowoddsError
from flowodds.experiments.conduct import run_race

_EXIT_INTERRUPTED = 130


@click.command(
    short_help="Find the best or cheapest candidate with few evaluations.",
    params=[
        click.Argument(["candidates"], nargs=-1, required=True),
        *measuring.COMMON,
        option("--prefer", None, "", type=click.Choice(["best", "cheapest"]), default="best"),
        option(
            "--tolerance",
            "X",
            "How far below the best still counts as a tie.",
            type=click.FloatRange(0, 1, max_open=True),
            default=0.01,
        ),
        option("--confidence", "X", "Stop once the winner is shown this surely.", type=measuring.CONFIDENCE),
        option(
            "--repeats",
            "N",
            "The most runs of a candidate on one task. Default: 1 without --evaluate, else 5.",
            type=click.IntRange(min=1),
        ),
        *measuring.WITHOUT_FUNCTION,
    ],
)
@column_options
def race(candidates: tuple[str, ...], **options: Any) -> None:
    """Measure the candidates that could still win, and end with a winner and a report.

    CANDIDATES are prompt files, graphs, source, or folders of these. With --evaluate, your function runs
    them: it may be async, and returns a score from 0 to 1, an Outcome, or a dict with "score" and any of
    "answer", "cost" and "seconds". Otherwise flowodds runs prompts and plain graphs on each --llm and grades
    the answers; that needs the search extra. A prompt may hold {field} placeholders from the task.

    The exit status is 1 after an error or a lasting outage, and 130 after Ctrl-C.
    """
    measuring.require_sound(options)
    repeats = options["repeats"] or (5 if options["evaluate"] else 1)
    settings = {name: options[name] for name in ("prefer", "tolerance", "confidence")}
    workflows = measuring.read_candidates(candidates, options)
    run = functools.partial(run_race, repeats=repeats, **settings)
    result = measuring.conduct("race", workflows, options, run, repeats=repeats)
    if options["dry_run"]:
        return
    if result["reason"] == "interrupted":
        raise SystemExit(_EXIT_INTERRUPTED)
    if result["reason"] == "outage":
        raise FlowoddsError(f"outages stopped the race: {result['cause']}")
    if result["winner"] is None:
        raise FlowoddsError("the race has no winner")
