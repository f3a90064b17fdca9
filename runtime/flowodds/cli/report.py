"""flowodds report"""

from __future__ import annotations

from pathlib import Path

import click

from flowodds.cli.destinations import require_writable
from flowodds.escaping import terminal_text


@click.command(short_help="Write an HTML page about a race, a comparison or a search.")
@click.argument("source", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--out", metavar="FILE", type=click.Path(path_type=Path), help="Default: DIR/report.html.")
def report(source: Path, out: Path | None) -> None:
    """Write one offline page about what was measured, and print its path. Nothing is run.

    DIR is the --out folder of `race`, `compare` or `search`, or a journal. The page quotes prompts, tasks and
    answers, so share it as you would share them.
    """
    from flowodds.report import write_report

    if out:
        require_writable(out, "--out", map(str, (source, *source.glob("*.json*"))))
    click.echo(terminal_text(write_report(source, out)))
