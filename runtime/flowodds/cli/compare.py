"""flowodds compare"""

from __future__ import annotations

import functools
import math
import traceback
from typing import Any

import click

from flowodds.cli import measuring
from flowodds.cli.measuring import Options, option
from flowodds.cli.messages import error_text, say
from flowodds.cli.recorded import column_options
from flowodds.errors import FlowoddsError, InputError
from flowodds.experiments.conduct import run_comparison
from flowodds.workflow import Workflow

_EXIT_BY_VERDICT = {"pass": 0, "fail": 1, "undecided": 3}
_EXIT_ERROR = 2


class _Verdict(SystemExit):
    """The only status 1 that `flowodds.__main__` lets through."""

    is_verdict = True


@click.command(
    short_help="Gate a change: pass, fail or undecided against a baseline.",
    params=[
        click.Argument(["candidate"]),
        click.Argument(["baseline"]),
        *measuring.COMMON,
        option(
            "--margin",
            "X",
            "How much worse may still pass.",
            type=click.FloatRange(0, 1, max_open=True),
            default=0.02,
        ),
        option("--confidence", "X", "", type=measuring.CONFIDENCE, default=0.95),
        option("--fixed", None, "Outcomes never vary, so one pass settles it. If they do, nothing holds."),
        *measuring.WITHOUT_FUNCTION,
    ],
)
@column_options
def compare(candidate: str, baseline: str, **options: Any) -> None:
    """Run CANDIDATE and BASELINE on the same tasks, and stop as soon as the evidence allows.

    Each is a file with one prompt or workflow, run as in `flowodds race`. With --llm twice, the candidate
    runs on the first and the baseline on the second. Known outcomes of the baseline are reused.

    The exit status is 0 for pass (shown to be less than the margin worse), 1 for fail (shown to be worse),
    3 for undecided, and 2 for any error, a lasting outage or an interrupt.
    """
    try:
        status = _compare(candidate, baseline, options)
    except click.UsageError:
        raise
    except BaseException as error:  # Python and click would exit with 1, which says "fail".
        if not isinstance(error, FlowoddsError | OSError | KeyboardInterrupt):
            traceback.print_exc()
        say(f"Error: {error_text(error)}")
        raise SystemExit(_EXIT_ERROR) from None
    raise _Verdict(status)


def _compare(candidate: str, baseline: str, options: Options) -> int:
    measuring.require_sound(options)
    llms = options["llm"]
    if len(llms) > 2:
        raise click.UsageError("give --llm once, or twice: the candidate's and then the baseline's")
    both = [_one(candidate, {**options, "llm": llms[:1]}), _one(baseline, {**options, "llm": llms[-1:]})]
    # Both sides of a comparison of LLMs must have the same judge, and the baseline's outlasts the change.
    options = {**options, "llm": llms[::-1]}
    run = functools.partial(
        run_comparison, **{name: options[name] for name in ("margin", "confidence", "fixed")}
    )
    repeats = 1 if options["fixed"] else math.inf
    result = measuring.conduct("compare", both, options, run, repeats=repeats)
    if options["dry_run"]:
        return 0
    if result["reason"] in ("outage", "interrupted") or (
        not result["pairs"] and any(one["outages"] for one in result["candidates"])
    ):
        raise FlowoddsError(f"the comparison did not finish: {result['cause'] or 'outages left no pair'}")
    return _EXIT_BY_VERDICT[result["verdict"]]


def _one(path: str, options: Options) -> Workflow:
    workflows = measuring.read_candidates([path], options)
    if len(workflows) > 1:
        raise InputError(f"{path}: holds {len(workflows):,} workflows, and a comparison takes one a side")
    return workflows[0]
