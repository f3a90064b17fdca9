"""`flowodds search adaptflow|raas|agentxray`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import ModuleType
from typing import Any

import click

from flowodds import Scorer, Task, load_tasks
from flowodds.cli.messages import counted, say
from flowodds.escaping import terminal_text
from flowodds.report import write_report
from flowodds_search import adaptflow, agentxray, raas
from flowodds_search.agentxray.similarity import SIMILARITY
from flowodds_search.cli import options as shared
from flowodds_search.cli.messages import forecast_lines, result_lines
from flowodds_search.cli.options import PATH, Options, flag, option
from flowodds_search.graders import as_grader, unused_fields
from flowodds_search.loop import Start, split_tasks
from flowodds_search.loop.forecast import Tariff
from flowodds_search.output import JOURNAL
from flowodds_search.raas.operators import DOMAINS

_SEARCH = [
    option(
        "--out", "The folder for the winner and the journal. The same command resumes from it.", type=PATH
    ),
    option(
        "--start",
        "Your own workflow, for the search to build on and beat: a prompt file, a plain graph or ADAS code.",
        type=PATH,
    ),
    option(
        "--also-llm", "A further model at the same endpoint, to choose among.", metavar="NAME", multiple=True
    ),
    flag("--no-scorer", "Run the loop as published."),
    flag("--dry-run", "Estimate the calls and dollars, and spend nothing."),
    option("--held-out", "The share of the tasks kept for measuring the winner.", type=float, default=0.2),
    option("--test-tasks", "A file of held-out tasks, in place of that share.", type=PATH),
    option("--seed", "Seeds the split and the search.", type=click.IntRange(min=0), default=0),
]


@click.group()
def search() -> None:
    """Search for a better workflow, calling a real LLM."""


def _add_command(
    method: ModuleType,
    summary: str,
    extras: Callable[[Options, Scorer], dict[str, Any]],
    *own: click.Option,
    **helps: str,
) -> None:
    """`helps` names the settings that become options."""
    defaults = dataclasses.asdict(method.Settings())
    parameters: list[click.Parameter] = [*shared.SHARED, *_SEARCH, *own]
    for name, text in helps.items():
        spelled, default = name.replace("_", "-"), defaults[name]
        declaration = f"--{spelled}/--no-{spelled}" if default is True else f"--{spelled}"
        parameters.append(
            flag(declaration, text) if default is False else option(declaration, text, default=default)
        )

    def command(**options: Any) -> None:
        settings = method.Settings(**{name: options[name] for name in defaults if name in options})
        tasks, held_out = _split(options)
        grader = shared.chosen_grader(options) or (SIMILARITY if method is agentxray else None)
        grader = as_grader(grader, [*tasks, *held_out], options["out"] and options["out"] / JOURNAL)
        start, models = Start.of(options["start"], options["task_field"]), list(options["also_llm"])
        named = [*models, *(start.models if start else ())]
        caps = shared.caps_from(options, named)
        say(
            f"{counted(len(tasks), 'task')} to search on, {len(held_out):,} held out, graded as {grader.name}"
        )
        if hidden := unused_fields([*tasks, *held_out]):
            say(f"The LLM is not shown these fields, unless a placeholder names them: {', '.join(hidden)}")
        if options["dry_run"]:
            if start:
                start.program([*tasks, *held_out], options["llm"] or "")
            executor = options["llm"] or "", options["reply_tokens"]
            optimizer = options.get("optimizer_llm") or executor[0], options.get("optimizer_reply_tokens", 0)
            for line in forecast_lines(
                settings,
                Tariff(caps, executor, optimizer, grader, tasks),
                len(held_out),
                with_scorer=not options["no_scorer"],
                start=start,
                has_duel=method is not adaptflow,
                models=models,
            ):
                click.echo(terminal_text(line))
            return
        if options["out"] is None:
            raise click.UsageError("Missing option '--out'.")
        if caps.calls is None and caps.tokens is None and caps.dollars is None:
            raise click.UsageError(
                "Set a cap: --max-calls, --max-tokens or --max-dollars. --dry-run estimates them."
            )
        scorer = Scorer.load(options["scorer"])
        arguments = {"held_out": held_out, "grader": grader, "settings": settings, **extras(options, scorer)}
        arguments |= {"start": start, "models": models}
        with shared.open_session(options, options["out"] / JOURNAL, named) as session:
            if session.spent.calls:
                say(f"Resuming; already spent: {shared.describe_usage(session.spent)}")
            result = method.search(
                session, tasks, scorer=None if options["no_scorer"] else scorer, **arguments
            )
            result.task_field = options["task_field"]
            result.save(options["out"])
        report = None if result.recalled_from else write_report(options["out"])
        for label, text in result_lines(result, shared.describe_usage(result.spent), options["out"], report):
            click.echo(f"{label + ':':<10}{terminal_text(text)}")
        raise SystemExit(shared.EXIT_CODES[result.reason] or int(result.winner is None))

    name = method.__name__.rpartition(".")[2]
    search.add_command(click.Command(name, callback=command, params=parameters, help=summary))


def _split(options: Options) -> tuple[list[Task], list[Task]]:
    tasks = load_tasks(options["tasks"], field=options["task_field"])
    if options["test_tasks"]:
        return tasks, load_tasks(options["test_tasks"], field=options["task_field"])
    return split_tasks(tasks, options["held_out"], options["seed"])


_add_command(
    adaptflow,
    "Have an LLM write and merge workflow code.",
    lambda options, scorer: {"embedder": scorer},
    *shared.OPTIMIZER,
    clusters="The number of k-means clusters.",
    cluster_field="A field that names each task's topic, in place of k-means.",
    outer="Rounds of improving, merging and reflecting.",
    inner="The most steps per cluster and round.",
    margin="By how much a proposal must beat its cluster's best.",
    while_improving="Keep proposing while that helps, and not until it does.",
    reflect="Correct the merged workflow from its failures.",
    adapt="Specialise the winner to each cluster of held-out tasks.",
    describe_clusters="Adapt to the optimizer's description of each cluster, and not to a sample of it.",
    description="What the optimizer is told about the tasks.",
    drafts="With the scorer: proposals per step.",
    race_share="With the scorer: runs per step, as a share of one full evaluation.",
)
_add_command(
    raas,
    "Train a controller that picks operators for each query.",
    lambda options, scorer: {"embedder": scorer, "operators": shared.own(options, "operators", ())},
    shared.OPERATORS,
    option(
        "--domain", "The operators and fixed steps.  [default: by grader]", type=click.Choice(list(DOMAINS))
    ),
    passes="Passes through the tasks.",
    batch="Queries per update.",
    cohort="R, the most workflows drawn per query.",
    tau="Stop drawing after this many good samples in a row; 0 never does.",
    literal_stop="Stop drawing when all samples fail, too.",
    absolute="Reinforce by raw reward, as MaAS does.",
    repeats="Executions per workflow, combined by a trimmed mean.",
    cost_weight="Reward lost per dollar.",
    call_weight="Reward lost per LLM call.",
    layers="Layers of the supernet.",
    threshold="The probability that a layer's draws must add up to.",
    logit_scale="Multiplies the controller's cosines.",
    learning_rate="Adam's step size.",
    exact="Use exact probabilities of draws without replacement.",
    execute="With the scorer: members of each cohort that really run.",
    shortlist="With the scorer: samples to choose among for a new query.",
)
_add_command(
    agentxray,
    "Recover an editable chain from a system's inputs and outputs.",
    lambda options, scorer: {
        "primitives": agentxray.Primitives.load(
            options["primitives"], tools=shared.own(options, "tools", None)
        )
    },
    option("--primitives", "A JSON file of roles, patterns, models and tools.", type=PATH),
    shared.TOOLS,
    iterations="Iterations of the tree search.",
    depth="L, the most steps in a chain.",
    width="M, the most children of a node.",
    colouring="Stop widening the most promising nodes.",
    beta="The quantile of active nodes' scores above which a node is red.",
    good_enough="End a descent at an output more similar than this.",
    drafts="With the scorer: continuations estimated per iteration.",
)
