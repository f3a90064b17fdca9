"""Loading a saved winner, and running it on new tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from flowodds import Task
from flowodds.errors import InputError
from flowodds.task import as_task
from flowodds_search.adaptflow import Design
from flowodds_search.agentxray import Chain
from flowodds_search.agentxray.primitives import with_own_tools
from flowodds_search.agentxray.tools import Tool
from flowodds_search.errors import SearchStopped
from flowodds_search.graders import Grader, as_grader
from flowodds_search.llm.receipts import Result
from flowodds_search.loop import Runnable, Start, Winner, identity_of, jobs_for
from flowodds_search.output import read_manifest
from flowodds_search.raas import Operator, Policy
from flowodds_search.session import Job, Session


def load_winner(
    path: str | Path,
    *,
    scorer: Any = None,
    operators: Sequence[Operator] = (),
    tools: Mapping[str, Tool] | None = None,
) -> Winner:
    """Read an output folder, or one winner's folder within it. Nothing in it is imported or executed.

    `operators` and `tools` are needed if the search was given its own. A RAAS winner holds a copy of its
    scorer, which `scorer` replaces.
    """
    file, manifest = read_manifest(path)
    match manifest.get("method"):
        case "adaptflow":
            return Design.read(file, manifest)
        case "raas":
            return Policy.read(file, manifest, scorer, operators)
        case "agentxray":
            return Chain.read(file, manifest, with_own_tools(tools))
        case "start":
            return Start.read(file, manifest)
        case method:
            raise InputError(f"{file}: {method!r} is not a method that this flowodds knows")


def run_winner(
    session: Session,
    winner: Runnable,
    tasks: Sequence[Task | str],
    *,
    grader: Grader | Callable[[str, Task], float] | str | None = None,
) -> Iterator[Result | None]:
    """For each task a result with `.answer`, `.error`, `.usage` and `.score`, or None after an outage.

    Without a grader the score is None. Raises `SearchStopped` at a cap, or when requests keep failing.
    Each call is a new request, unless the same one was left unfinished in this session or its journal.
    """
    listed = [as_task(task) for task in tasks]
    graded = None if grader is None else as_grader(grader, listed)
    if winner.runs_code or (graded and graded.runs_code):
        session.sandbox.require()
    identity = identity_of("run", session, graded, listed)
    scope = session.receipts.open_request(identity)
    return _stream(session, jobs_for(winner, listed, session, scope), graded, identity, scope)


def _stream(
    session: Session, jobs: list[Job], grader: Grader | None, identity: Mapping[str, str], scope: str
) -> Iterator[Result | None]:
    """Runs start only a little ahead of the reader, who may not want them all."""
    try:
        yield from session.measure(jobs, grader, final=True, ahead=4 * session.concurrency)
    except SearchStopped:
        session.receipts.leave_unfinished(identity, scope)
        raise
