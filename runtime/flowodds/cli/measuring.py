"""What `flowodds race` and `flowodds compare` share: options, progress and output."""

from __future__ import annotations

import contextlib
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import click

from flowodds.cli.destinations import text_output
from flowodds.cli.known import read_known
from flowodds.cli.messages import ReadingLog, counted, progress_bar, say
from flowodds.experiments import summary
from flowodds.experiments.conduct import Result, plan
from flowodds.experiments.evaluator import Evaluator, llm_evaluator
from flowodds.experiments.function import FunctionEvaluator
from flowodds.experiments.inputs import labelled, on_each_llm, read_tasks, read_workflows
from flowodds.experiments.journals import require_output_folder
from flowodds.experiments.sitting import Experiment, Sitting
from flowodds.scorer import Scorer
from flowodds.storage.results import REPORT_FILE, result_json
from flowodds.workflow import Workflow

Options = Mapping[str, Any]
Command = Literal["race", "compare"]
_COUNT, _POSITIVE = click.IntRange(min=0), click.IntRange(min=1)
CONFIDENCE = click.FloatRange(0.5, 1, min_open=True, max_open=True)
_SECONDS_BETWEEN_LINES = 30


def option(names: str, metavar: str | None, help: str, **settings: Any) -> click.Option:
    is_flag = metavar is None and "type" not in settings
    settings = {"is_flag": True} if is_flag else {"show_default": True, **settings}
    return click.Option(names.split(), metavar=metavar, help=help, **settings)


COMMON = [
    option("--tasks", "PATH", "A file or folder of tasks.", required=True),
    option("--task-field", "NAME", "The field that holds each task's text."),
    option("--out", "DIR", "Where the result and report go. The same command resumes from it."),
    option("--evaluate", "FILE.py:FUNCTION", "Your function of (workflow, task), which returns a score."),
    option("--llm", "NAME", "An LLM to run the candidates on. Repeat it for several.", multiple=True),
    option("--budget", "N", "The most evaluations, over all sittings.", type=_COUNT),
    option("--known", "PATH", "Earlier results: an --out folder, or what `import` reads.", multiple=True),
    option("--dry-run", None, "Estimate the bill, and call nothing."),
    option("--format", None, "", type=click.Choice(["table", "json", "markdown"]), default="table"),
    option(
        "--workers --concurrency",
        "N",
        "Evaluations at once. Default: 4 without --evaluate, else 1.",
        type=click.IntRange(1, 256),
    ),
    option(
        "--timeout",
        "SECONDS",
        "For your function, which then scores 0; or for one reply.",
        type=click.FloatRange(0, 86_400, min_open=True),
    ),
    option("--scorer", "DIR", "A model folder to use instead of the shipped one."),
    option("--no-scorer", None, "Use no predictions."),
    option("--seed", "N", "", type=_COUNT, default=0),
]
WITHOUT_FUNCTION = [
    option(
        "--base-url base_urls",
        "[MODEL=]URL",
        "An OpenAI-compatible endpoint. Default: $OPENAI_BASE_URL.",
        multiple=True,
    ),
    option(
        "--api-key-env api_key_envs",
        "[MODEL=]NAME",
        "The key's variable. Default: OPENAI_API_KEY.",
        multiple=True,
    ),
    option("--max-calls", "N", "A hard cap on requests, with retries and the judge's.", type=_COUNT),
    option("--max-tokens", "N", "A hard cap on input and output tokens in all.", type=_COUNT),
    option("--max-dollars", "X", "A hard cap on cost.", type=click.FloatRange(min=0)),
    option(
        "--price", "[MODEL=]IN,OUT", "Dollars per million tokens. Default: the LLM table's.", multiple=True
    ),
    option("--grader", "NAME", "As in `flowodds search`, or FILE.py:FUNCTION. Default: detected."),
    option("--rubric", "TEXT_OR_FILE", "Have a judge LLM grade by this."),
    option("--judge-llm", "NAME", "The judge. Default: the first --llm, or the baseline's."),
    option("--reply-tokens", "N", "The most tokens in one reply. Default: 2048.", type=_POSITIVE),
    option(
        "--token-field",
        None,
        "The name of that limit.",
        type=click.Choice(["max_tokens", "max_completion_tokens"]),
    ),
    option("--temperature", "X", "By default none is sent.", type=click.FloatRange(0, 2)),
    option("--no-json-mode", None, "Never send response_format to the judge."),
    option(
        "--retries", "N", "Further attempts after a passing failure. Default: 5.", type=click.IntRange(0, 100)
    ),
    option("--allow-unisolated", None, "Grade generated code even without bubblewrap."),
]


def require_sound(options: Options) -> None:
    if not (options["evaluate"] or options["llm"]):
        raise click.UsageError("give --evaluate FILE.py:FUNCTION, or --llm NAME")
    if options["scorer"] and options["no_scorer"]:
        raise click.UsageError("give --scorer or --no-scorer, not both")
    for one in WITHOUT_FUNCTION if options["evaluate"] else ():
        if (value := options[one.name or ""]) not in (None, ()) and value is not False:
            raise click.UsageError(f"{one.opts[0]} cannot go with --evaluate, whose function makes the calls")
    if options["dry_run"]:
        return
    if not options["out"]:
        raise click.UsageError("Missing option '--out'.")
    if all(options[name] is None for name in ("budget", "max_calls", "max_tokens", "max_dollars")):
        limits = "--budget" if options["evaluate"] else "--max-dollars, --max-calls, --max-tokens or --budget"
        raise click.UsageError(f"say how much it may spend, with {limits}")


def read_candidates(paths: Sequence[str], options: Options) -> list[Workflow]:
    if options["out"]:
        require_output_folder(Path(options["out"]), paths)
    log = ReadingLog()
    functions = [(options[name] or "").rpartition(":")[0] for name in ("evaluate", "grader")]
    workflows = read_workflows(paths, [options["tasks"], options["rubric"], *functions], log.on_skipped)
    log.close()
    if options["llm"] and (own := [workflow for workflow in workflows if workflow.model]):
        say(f"Keeping the LLM that is named in {counted(len(own), 'candidate')}, such as {own[0].id}")
    return on_each_llm(workflows, options["llm"])


def conduct(
    command: Command,
    workflows: Sequence[Workflow],
    options: Options,
    run: Callable[[Sitting], Result],
    *,
    repeats: float,
) -> Result:
    """Run, or only plan, and print the result."""
    # What the user's code prints must not get into the result.
    with contextlib.redirect_stdout(sys.stderr):
        experiment = _prepare(command, workflows, options)
        if options["dry_run"]:
            result = plan(experiment, command, repeats)
        else:
            size = f"{counted(len(workflows), 'candidate')} on {counted(len(experiment.tasks), 'task')}"
            say(f"Measuring {size}, graded by {experiment.evaluator.grader}")
            folder = Path(options["out"])
            with (
                _terminating_gently(),
                _progress() as tick,
                Sitting(experiment, folder, say, tick) as sitting,
            ):
                result = run(sitting)
    render = {"table": summary.text, "json": result_json, "markdown": summary.markdown}[options["format"]]
    with text_output(None, for_people=options["format"] == "table") as file:
        file.write(render(result))
    if not options["dry_run"]:
        say(f"Report: {folder / REPORT_FILE}")
    return result


def _prepare(command: Command, workflows: Sequence[Workflow], options: Options) -> Experiment:
    tasks, field = read_tasks(options["tasks"], options["task_field"], workflows)
    workers = options["workers"] or (1 if options["evaluate"] else 4)
    evaluator: Evaluator
    if options["evaluate"]:
        evaluator = FunctionEvaluator(options["evaluate"], options["timeout"])
    else:
        evaluator = llm_evaluator(workflows, tasks, {**options, "task_field": field, "workers": workers})
    return Experiment(
        labelled(workflows),
        tasks,
        evaluator,
        known=read_known(options, evaluator, workflows, tasks, is_gate=command == "compare"),
        budget=math.inf if options["budget"] is None else options["budget"],
        scorer=None if options["no_scorer"] else Scorer.load(options["scorer"]),
        seed=options["seed"],
        workers=workers,
    )


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int, float], None]]:
    """A bar on a terminal, and a line now and then in a log."""
    next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def tick(done: int, planned: float) -> None:
        nonlocal next_line
        bar.total = int(planned) if math.isfinite(planned) else None
        bar.update(done - bar.n)
        if bar.disable and time.monotonic() > next_line:
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            say(counted(done, "evaluation") + (f" of up to {bar.total:,}" if bar.total else ""))

    with progress_bar("Measuring", "evaluations") as bar:
        yield tick


@contextlib.contextmanager
def _terminating_gently() -> Iterator[None]:
    """CI cancels a job with SIGTERM. Like Ctrl-C, that still leaves a result."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield
