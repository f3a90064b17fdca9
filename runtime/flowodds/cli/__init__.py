"""The `flowodds` command. Each subcommand is imported only when it is used."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from typing import Any

import click

from flowodds.errors import FlowoddsError, MissingExtraError
from flowodds.escaping import terminal_text

_ENTRY_POINT_GROUP = "flowodds.commands"
_BUILT_IN = {
    "race": "flowodds.cli.race:race",
    "compare": "flowodds.cli.compare:compare",
    "score": "flowodds.cli.score:score",
    "check": "flowodds.cli.check:check",
    "import": "flowodds.cli.import_:import_",
    "adapt": "flowodds.cli.adapt:adapt",
    "replay": "flowodds.cli.replay:replay",
    "report": "flowodds.cli.report:report",
    "doctor": "flowodds.cli.doctor:doctor",
}
_EXTRA_BY_PACKAGE = {"flowodds_training": "train", "flowodds_search": "search"}
_EXIT_BROKEN_PIPE = 141


def _plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group=_ENTRY_POINT_GROUP)}


def _unavailable(name: str, target: str, error: Exception) -> click.Command:
    """Stands in for a command that cannot be imported, so that --help still lists the others."""
    extra = _EXTRA_BY_PACKAGE.get(target.partition(".")[0])
    cause: FlowoddsError
    if isinstance(error, FlowoddsError):
        cause = error
    elif extra and isinstance(error, ModuleNotFoundError):
        cause = MissingExtraError(f"flowodds {name}", extra)
    else:
        cause = FlowoddsError(f"flowodds {name} cannot be loaded: {error}")

    def fail(arguments: tuple[str, ...]) -> None:
        raise cause

    return click.Command(
        name,
        callback=fail,
        params=[click.Argument(["arguments"], nargs=-1)],
        short_help=f"Needs the '{extra}' extra." if extra else "Cannot be loaded.",
        context_settings={"ignore_unknown_options": True},
        add_help_option=False,
    )


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list({**_BUILT_IN, **_plugins()})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        target = _BUILT_IN.get(cmd_name) or _plugins().get(cmd_name)
        if target is None:
            return None
        module, _, attribute = target.partition(":")
        try:
            return getattr(importlib.import_module(module), attribute)
        except Exception as error:
            return _unavailable(cmd_name, target, error)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants. Python would complain when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_EXIT_BROKEN_PIPE)
        except (FlowoddsError, OSError) as error:
            from flowodds.cli.messages import error_text

            raise click.ClickException(error_text(error)) from error


def _show_warning(message: Warning | str, *place: Any, **destination: Any) -> None:
    click.echo(f"Warning: {terminal_text(message)}", err=True)


def _print_version(ctx: click.Context, parameter: click.Parameter, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import distributions

        for name in ("flowodds", "flowodds-gpu"):
            for distribution in list(distributions(name=name))[:1]:
                click.echo(f"{name} {distribution.version}")
        ctx.exit()


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version.",
)
def main() -> None:
    """Predict whether an LLM agent workflow will solve a task, without running it."""
    # onnxruntime otherwise reports to Microsoft from the moment it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    click.get_current_context().with_resource(warnings.catch_warnings())
    warnings.showwarning = _show_warning
