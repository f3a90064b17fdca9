"""Test-time adaptation of a saved winner, for tasks that need no answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flowodds import Task
from flowodds_search.adaptflow.author import Author
from flowodds_search.adaptflow.clustering import cluster_tasks
from flowodds_search.adaptflow.design import Design
from flowodds_search.session import Program, Session


@dataclass(frozen=True)
class Adapting:
    """Pass it to `run_winner` in place of `design`. It asks the optimizer for a variant per cluster.

    With `describe`, the optimizer first describes each cluster, and adapts to that description.
    """

    design: Design
    session: Session
    embedder: Any
    clusters: int = 6
    describe: bool = False
    runs_code = True

    def programs(self, tasks: Sequence[Task], model: str) -> list[Program]:
        author = Author(self.session, "", "the same form as the workflow that you are shown", screen=True)
        programs: dict[Task, Program] = {}
        for cluster in cluster_tasks(tasks, self.clusters, None, self.embedder, seed=0):
            programs |= dict.fromkeys(
                cluster, author.specialise(self.design, cluster, self.describe).program(model)
            )
        return [programs[task] for task in tasks]
