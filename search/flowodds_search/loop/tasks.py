"""A search's tasks: their split, their identity, and the jobs that run a winner on them."""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence

from flowodds import Task
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.task import as_task
from flowodds_search.graders import Grader, whole_task
from flowodds_search.loop.result import Runnable
from flowodds_search.session import Job, Session


def identity_of(
    method: str, session: Session, grader: Grader | None, tasks: Sequence[Task]
) -> dict[str, str]:
    """What must stay the same for a journal's results to be reused. Caps and settings may change."""
    rows = sorted(json.dumps([task.id, task.text, task.data], default=_stable) for task in tasks)
    return {
        "method": method,
        "model": session.executor.name,
        "grader": grader.name if grader else "",
        "tasks": digest(*rows),
    }


def jobs_for(winner: Runnable, tasks: Sequence[Task], session: Session, sample: str = "") -> list[Job]:
    programs = winner.programs(tasks, session.executor.name) if tasks else []
    return [Job(program, task, sample) for program, task in zip(programs, tasks, strict=True)]


def split_tasks(
    tasks: Sequence[Task | str], share: float = 0.2, seed: int = 0
) -> tuple[list[Task], list[Task]]:
    """Shuffle into (tasks to search on, held-out tasks). Tasks with the same text stay on one side."""
    if not 0 <= share < 1:
        raise InputError(f"the held-out share must be at least 0 and below 1, not {share}")
    groups: dict[str, list[Task]] = {}
    for task in map(as_task, tasks):
        groups.setdefault(whole_task(task).text, []).append(task)
    shuffled = random.Random(seed).sample(list(groups.values()), len(groups))
    count = max(0, min(math.ceil(share * len(groups) - 1e-9), len(groups) - 1))
    return [t for group in shuffled[count:] for t in group], [t for group in shuffled[:count] for t in group]


def _stable(value: object) -> str:
    """An object's repr may hold its address, which would make a resumed search look like another."""
    return type(value).__name__
