"""Options that every command shares, and the session that they describe."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from flowodds.cli.messages import say
from flowodds.errors import InputError
from flowodds.escaping import counted
from flowodds.readers.files.decoding import read_text
from flowodds_search.files import user_object
from flowodds_search.graders import GRADERS, Grader, judge_grader
from flowodds_search.llm.caller import LLM
from flowodds_search.llm.caps import Caps, Price, Usage
from flowodds_search.llm.endpoint import TOKEN_FIELDS, Endpoint
from flowodds_search.sandbox import Sandbox
from flowodds_search.session import Session

Options = Mapping[str, Any]
PATH = click.Path(path_type=Path, allow_dash=True)
POSITIVE = click.IntRange(min=1)
EXIT_CODES = {"finished": 0, "cap": 0, "failure": 1, "interrupted": 130}
_SECONDS = click.FloatRange(0, 86_400, min_open=True)


def option(name: str, help: str, **settings: Any) -> click.Option:
    return click.Option([name], help=help, show_default=True, **settings)


def flag(name: str, help: str) -> click.Option:
    return click.Option([name], help=help, is_flag=True)


OPERATORS = option("--operators", "A Python file of yours that defines a list OPERATORS.", metavar="FILE")
TOOLS = option("--tools", "A Python file of yours that defines a dict TOOLS.", metavar="FILE")
SHARED = [
    option("--tasks", "A file or folder of tasks.", type=PATH, required=True),
    option("--task-field", "The field that holds a task's text.", metavar="NAME"),
    option(
        "--grader",
        f"{', '.join(GRADERS)}, or your own FILE.py:FUNCTION.  [default: detected]",
        metavar="NAME",
    ),
    option("--rubric", "Have an LLM judge the answers by this rubric.", metavar="TEXT|FILE"),
    option("--judge-llm", "The model that judges, at the same endpoint.  [default: --llm]", metavar="NAME"),
    option(
        "--base-url",
        "An OpenAI-compatible endpoint, such as http://127.0.0.1:8000/v1.",
        metavar="URL",
        envvar="OPENAI_BASE_URL",
    ),
    option("--llm", "The model that runs workflows.", metavar="NAME"),
    option(
        "--api-key-env",
        "The environment variable that holds the key.",
        default="OPENAI_API_KEY",
        metavar="NAME",
    ),
    option("--max-calls", "A hard cap on requests, retries included.", type=click.IntRange(min=0)),
    option("--max-tokens", "A hard cap on input and output tokens in all.", type=click.IntRange(min=0)),
    option("--max-dollars", "A hard cap on cost, at --price or list prices.", type=click.FloatRange(min=0)),
    option(
        "--price",
        "Dollars per million tokens, for one model or all.",
        metavar="[MODEL=]INPUT,OUTPUT",
        multiple=True,
    ),
    option("--reply-tokens", "The most tokens in one reply.", type=POSITIVE, default=2048),
    option(
        "--token-field",
        "The name under which that limit is sent.",
        type=click.Choice(TOKEN_FIELDS),
        default=TOKEN_FIELDS[0],
    ),
    flag("--no-json-mode", "Never send response_format."),
    flag("--send-temperature", "Send each step's temperature. Reasoning models refuse one."),
    option("--concurrency", "The most requests in flight.", type=click.IntRange(1, 256), default=4),
    option("--retries", "Further attempts after a passing failure.", type=click.IntRange(0, 100), default=5),
    option("--timeout", "Seconds to wait for one reply.", type=_SECONDS, default=120.0),
    flag(
        "--allow-unisolated",
        "Run generated code even without bubblewrap, in reach of your files and network.",
    ),
    option("--code-seconds", "The time limit on generated code.", type=_SECONDS, default=Sandbox.seconds),
    option(
        "--code-memory", "Its memory limit, in MB.", type=click.IntRange(min=64), default=Sandbox.memory_mb
    ),
    option("--scorer", "A flowodds model folder.  [default: the shipped model]", type=PATH),
]
OPTIMIZER = [
    option("--optimizer-llm", "The model that writes workflows.  [default: --llm]", metavar="NAME"),
    option("--optimizer-base-url", "Its endpoint.  [default: --base-url]", metavar="URL"),
    option(
        "--optimizer-api-key-env",
        "The variable that holds its key. Another endpoint gets none without this.",
        metavar="NAME",
    ),
    option("--optimizer-reply-tokens", "The most tokens in one of its replies.", type=POSITIVE, default=4096),
]


def chosen_grader(options: Options) -> Grader | Callable[..., float] | str | None:
    if options.get("rubric") or options.get("judge_llm") or options["grader"] == "judge":
        return _judge(options)
    source, colon, name = (options["grader"] or "").rpartition(":")
    if not colon:
        return name or None
    if not callable(function := user_object(source, name)):
        raise InputError(f"{source}: {name} is not a function")
    return function


def _judge(options: Options) -> Grader:
    rubric, name = options.get("rubric"), options.get("judge_llm")
    if not rubric or options["grader"] not in (None, "judge"):
        raise click.UsageError("A judge needs --rubric, and no other --grader.")
    # One word that ends like a file name is no rubric, so a mistyped path is an error.
    if os.path.isfile(rubric) or (len(rubric.split()) == 1 and Path(rubric).suffix[1:].isalpha()):
        rubric = read_text(Path(rubric))
    if name is None:
        return judge_grader(rubric)
    # Only a dry run goes on without a URL, and it sends nothing.
    endpoint = _endpoint(options, options["base_url"] or "http://127.0.0.1/v1", options["api_key_env"])
    return judge_grader(rubric, LLM(name, endpoint, options["reply_tokens"]))


def own(options: Options, name: str, default: Any) -> Any:
    """The OPERATORS or TOOLS of the user's file, if one was named."""
    return user_object(options[name], name.upper()) if options.get(name) else default


def caps_from(options: Options, models: Sequence[str] = ()) -> Caps:
    """A price that names no model is that of all those in the options, and of `models`."""
    named = [options["llm"] or "", *filter(None, map(options.get, ("optimizer_llm", "judge_llm"))), *models]
    prices: dict[str, Price] = {}
    for text in options["price"]:
        model, _, amounts = text.rpartition("=")
        try:
            price = Price(*(float(amount.strip().removeprefix("$")) for amount in amounts.split(",")))
        except (ValueError, TypeError):
            raise click.BadParameter(f"{text!r} is not [MODEL=]INPUT,OUTPUT", param_hint="--price") from None
        if model:
            prices[model] = price
        else:
            prices = dict.fromkeys(named, price) | prices
    return Caps(options["max_calls"], options["max_tokens"], options["max_dollars"], prices)


def describe_usage(usage: Usage) -> str:
    return f"{counted(usage.calls, 'call')}, {counted(usage.tokens, 'token')}" + (
        f", ${usage.dollars:.4f}" if usage.dollars else ""
    )


@contextlib.contextmanager
def open_session(options: Options, journal: Path | None, models: Sequence[str] = ()) -> Iterator[Session]:
    for name in ("base_url", "llm"):
        if not options[name]:
            raise click.UsageError(f"Missing option '--{name.replace('_', '-')}'.")
    endpoint = optimizer_endpoint = _endpoint(options, options["base_url"], options["api_key_env"])
    optimizer_url = options.get("optimizer_base_url") or options["base_url"]
    if optimizer_url != options["base_url"] or options.get("optimizer_api_key_env"):
        optimizer_endpoint = _endpoint(options, optimizer_url, options["optimizer_api_key_env"])
    optimizer_name = options.get("optimizer_llm") or options["llm"]
    given = caps = caps_from(options, models)
    if given.dollars is not None:
        caps = given.with_table_prices(options["llm"], optimizer_name, options.get("judge_llm"), *models)
    if listed := [name for name in caps.prices if name not in given.prices]:
        say(f"Dollars are at the LLM table's list price for {', '.join(listed)}; --price gives yours.")
    with (
        Session(
            LLM(options["llm"], endpoint, options["reply_tokens"]),
            optimizer=LLM(optimizer_name, optimizer_endpoint, options.get("optimizer_reply_tokens", 4096)),
            caps=caps,
            journal=journal,
            sandbox=Sandbox(options["allow_unisolated"], options["code_seconds"], options["code_memory"]),
            concurrency=options["concurrency"],
            retries=options["retries"],
            report=say,
        ) as session,
        _ending_gently(session),
    ):
        yield session


def _endpoint(options: Options, url: str, key_variable: str | None) -> Endpoint:
    # The name is not repeated, in case the key itself was given by mistake.
    if key_variable not in (None, "OPENAI_API_KEY") and key_variable not in os.environ:
        raise InputError("the environment variable named for the API key is not set")
    return Endpoint(
        url,
        api_key=os.environ.get(key_variable or "", ""),
        timeout=options["timeout"],
        token_field=options["token_field"],
        json_mode=not options["no_json_mode"],
        send_temperature=options["send_temperature"],
    )


@contextlib.contextmanager
def _ending_gently(session: Session) -> Iterator[None]:
    """The first Ctrl-C lets requests in flight reach the journal. The second ends the process at once."""

    def interrupt(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        os.write(2, b"Stopping after the requests in flight. Press Ctrl-C again to quit now.\n")
        session.interrupt()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
