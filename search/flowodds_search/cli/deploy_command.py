"""`flowodds deploy`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from flowodds import Scorer
from flowodds.cli.messages import say
from flowodds_search.cli import options as shared
from flowodds_search.deploy import deploy as write_module

_AS_IN_RUN = ("token_field", "no_json_mode", "send_temperature")
_SEARCHED = "  [default: the search's]"


@click.command(
    params=[
        click.Argument(["folder"], type=shared.PATH),
        shared.option("--out", "The module to write.", type=shared.PATH, metavar="FILE.py", required=True),
        shared.option("--llm", f"The model to use where `solve` is given none.{_SEARCHED}", metavar="NAME"),
        shared.option("--task-field", f"The field that holds a task's text.{_SEARCHED}", metavar="NAME"),
        shared.option("--reply-tokens", f"The most tokens in one reply.{_SEARCHED}", type=shared.POSITIVE),
        *(option for option in shared.SHARED if option.name in _AS_IN_RUN),
        shared.OPERATORS,
        shared.TOOLS,
        shared.option("--scorer", "The model folder of a RAAS winner that has no copy.", type=shared.PATH),
        shared.flag("--text-only", "Write a shorter module, whose `solve` takes strings and not rows."),
        shared.flag("--force", "Replace FILE.py even if it was edited."),
    ]
)
def deploy(folder: Path, out: Path, no_json_mode: bool, scorer: Path | None, **options: Any) -> None:
    """Write a search's winner as a module with solve(task).

    The module sends the same requests as `flowodds run` with the same options, and holds no key. Its header
    says what to install, and whether it runs an LLM's code.
    """
    loaded = Scorer.load(scorer) if scorer else None
    deployed = write_module(folder, out, json_mode=not no_json_mode, scorer=loaded, **options)
    say(f"Wrote {' and '.join(map(str, deployed.files))}")
    say(f"Install: {deployed.install}")
    for notice in deployed.notices:
        say(notice)
