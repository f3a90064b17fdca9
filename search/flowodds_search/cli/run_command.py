"""`flowodds run`."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from flowodds import Scorer, Task, load_tasks
from flowodds.cli.messages import counted, say
from flowodds.errors import InputError
from flowodds.escaping import json_line
from flowodds_search.adaptflow import Adapting, Design
from flowodds_search.agentxray import Agent, Chain
from flowodds_search.agentxray.similarity import SIMILARITY
from flowodds_search.cli import options as shared
from flowodds_search.errors import SearchStopped
from flowodds_search.files import field
from flowodds_search.graders import GRADERS, Grader
from flowodds_search.loop import Runnable, Start
from flowodds_search.output import read_manifest
from flowodds_search.raas import Policy
from flowodds_search.winners import load_winner, run_winner


@click.command(
    params=[
        click.Argument(["folder"], type=shared.PATH),
        *shared.SHARED,
        shared.flag("--adapt", "First specialise an AdaptFlow winner to each cluster of the tasks."),
        shared.flag("--describe-clusters", "With --adapt: have the optimizer describe each cluster first."),
        *shared.OPTIMIZER,
        shared.OPERATORS,
        shared.TOOLS,
        shared.option(
            "--journal", "A file of paid replies, so that the same command resumes.", type=shared.PATH
        ),
    ]
)
def run(**options: Any) -> None:
    """Run a search's winner on new tasks.

    Prints a JSON line per task. Tasks that have references are graded as they were in the search.
    The search's --reply-tokens applies unless it is given.
    """
    file, manifest = read_manifest(options["folder"])
    if click.get_current_context().get_parameter_source("reply_tokens") is ParameterSource.DEFAULT:
        options["reply_tokens"] = field(manifest, "reply_tokens", int, file, options["reply_tokens"])
    scorer = Scorer.load(options["scorer"]) if options["scorer"] or options["adapt"] else None
    winner: Runnable = load_winner(
        options["folder"],
        scorer=scorer,
        operators=shared.own(options, "operators", ()),
        tools=shared.own(options, "tools", None),
    )
    tasks = _load(options["tasks"], options["task_field"], field(manifest, "task_field", str, file, ""))
    grader = shared.chosen_grader(options) or _saved_grader(str(manifest.get("grader")), tasks)
    scores, finished, exit_code = [], 0, 1
    with shared.open_session(options, options["journal"], _models(winner)) as session:
        if options["adapt"]:
            if not isinstance(winner, Design):
                raise click.UsageError("--adapt works on AdaptFlow winners only.")
            winner = Adapting(winner, session, scorer, describe=options["describe_clusters"])
        try:
            for task, result in zip(tasks, run_winner(session, winner, tasks, grader=grader), strict=True):
                line: dict[str, Any] = {
                    "id": task.id,
                    "answer": None,
                    "outage": session.caller.last_failure or True,
                }
                if result is not None:
                    finished += 1
                    scores += [] if result.score is None else [result.score]
                    line = {
                        "id": task.id,
                        "answer": result.answer,
                        "score": result.score,
                        "error": result.error,
                    }
                    line |= result.usage.to_dict()
                click.echo(json_line(line))
        except SearchStopped as stop:
            say(f"Ended early: {stop}")
            exit_code = shared.EXIT_CODES[stop.reason] or 1
    say(f"Ran {finished:,} of {counted(len(tasks), 'task')}: {shared.describe_usage(session.spent)}")
    if scores:
        say(f"Measured score: {statistics.fmean(scores):.1%}")
    raise SystemExit(0 if finished == len(tasks) else exit_code)


def _load(path: Path, given_field: str | None, saved_field: str) -> list[Task]:
    """New tasks may be laid out as the search's were, or in any usual way."""
    if saved_field and not given_field and str(path) != "-":
        with contextlib.suppress(InputError):
            return load_tasks(path, field=saved_field)
    return load_tasks(path, field=given_field)


def _saved_grader(name: str, tasks: Sequence[Task]) -> Grader | None:
    grader = {**GRADERS, SIMILARITY.name: SIMILARITY}.get(name)
    if grader is None:
        say("The search had a judge or your own grader. Pass its --rubric or --grader to score answers.")
    return grader if grader and not any(grader.problem(task) for task in tasks) else None


def _models(winner: Runnable) -> list[str]:
    """The LLMs that it names itself, which a --price for all models must cover."""
    if isinstance(winner, Design):
        return list(filter(None, [winner.model]))
    if isinstance(winner, Chain):
        return [step.model for step in winner.steps if isinstance(step, Agent) and step.model]
    return list(winner.models) if isinstance(winner, Policy | Start) else []
