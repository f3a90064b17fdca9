"""flowodds check"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import click

from flowodds.batch.jobs import finding_record
from flowodds.checks import check as find_defects
from flowodds.cli.destinations import text_output
from flowodds.cli.messages import ReadingLog, counted, progress_bar, say
from flowodds.escaping import json_line, terminal_text
from flowodds.findings import UNREADABLE, Finding
from flowodds.mermaid import to_mermaid
from flowodds.readers import iter_workflows
from flowodds.readers.files.paths import file_type
from flowodds.readers.formats.aflow import rounds
from flowodds.workflow import Workflow


@click.command(short_help="Find defects in workflows, or draw them.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--format", "format_", type=click.Choice(["text", "jsonl"]), default="text", show_default=True)
@click.option("--mermaid", is_flag=True, help="Print each workflow as a Mermaid flowchart.")
def check(paths: tuple[str, ...], format_: str, mermaid: bool) -> None:
    """Explain the defects of workflows, without executing them.

    An error means that a workflow fails on every path; a warning, that it probably scores badly.
    The exit status is 1 if there is an error, a refused candidate or source that cannot be read.
    """
    log = ReadingLog()
    workflows = iter_workflows(paths, on_refused=log.on_refused, on_skipped=log.on_skipped)
    checked = unreadable = 0
    severities: Counter[str] = Counter()
    with (
        text_output(None, for_people=format_ == "text") as out,
        progress_bar("Checking", "workflows", hidden=out.isatty()) as bar,
    ):
        for workflow in workflows:
            findings = find_defects(workflow)
            checked += 1
            unreadable += any(finding.code == UNREADABLE for finding in findings)
            severities.update(finding.severity for finding in findings)
            if format_ == "jsonl":
                out.write(json_line(_record(workflow, findings, mermaid)) + "\n")
            elif mermaid:
                _write_diagram(workflow, findings, out, first=checked == 1)
            else:
                out.writelines(_explain(workflow, finding) + "\n" for finding in findings)
            bar.update()
    log.close()
    if checked:
        totals = ", ".join(counted(severities[severity], severity) for severity in ("error", "warning"))
        say(f"Checked {counted(checked, 'workflow')}: {totals}")
    if unreadable:
        say(f"Could not read {counted(unreadable, 'workflow')}")
    if severities["error"] or log.refused or unreadable:
        raise SystemExit(1)


def _write_diagram(workflow: Workflow, findings: Sequence[Finding], out: TextIO, *, first: bool) -> None:
    """Findings go to standard error, so that the output is Mermaid alone."""
    name = re.sub(r"[%<>]", "_", terminal_text(workflow.id))  # Even in a comment, %%{...}%% is a directive.
    out.write(("" if first else "\n") + f"{to_mermaid(workflow).rstrip()}\n    %% workflow {name}\n")
    for finding in findings:
        say(_explain(workflow, finding))


def _record(workflow: Workflow, findings: Sequence[Finding], mermaid: bool) -> dict[str, Any]:
    record = {
        "id": workflow.id,
        "source": workflow.origin,
        "findings": [{**finding_record(f), "file": _source_file(workflow, f)} for f in findings],
    }
    return {**record, "mermaid": to_mermaid(workflow)} if mermaid else record


def _source_file(workflow: Workflow, finding: Finding) -> str | None:
    """The Python file that the finding's line counts in. None for source embedded in JSON."""
    origin = Path(workflow.origin or "")
    if file_type(origin) != ".py":
        return None
    return str((finding.part == "prompts" and rounds.prompt_file(origin, workflow.code or "")) or origin)


def _explain(workflow: Workflow, finding: Finding) -> str:
    if file := _source_file(workflow, finding):
        place = f"{file}:{finding.line}" if finding.line else file
    else:
        place = f"{workflow.origin} ({workflow.id})" if workflow.origin else workflow.id
        place += f", {finding.part} line {finding.line}" if finding.line else ""
    return terminal_text(f"{place}: {finding.severity}: {finding.message} [{finding.code}]")
