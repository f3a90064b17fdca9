"""A run's recorded outcomes, as a table that stands in for live evaluation."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowodds.dataset import Dataset, Outcome, Run
from flowodds.task import Task
from flowodds.workflow import Workflow

TASK_COVERAGE = 0.8
CANDIDATE_COVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class RecordedRun:
    """`counts[candidate, task]` records of each pair lie in `scores` from `starts[candidate, task]` on.

    `whole` is how many candidates and tasks the run has, with those that were too sparse to keep.
    """

    run: Run
    workflows: list[Workflow]
    tasks: list[Task]
    counts: np.ndarray
    starts: np.ndarray
    scores: np.ndarray
    whole: tuple[int, int] = (0, 0)

    @cached_property
    def truth(self) -> np.ndarray:
        """Each candidate's mean over all its records."""
        return np.add.reduceat(self.scores[:-1], self.starts[:, 0]) / self.counts.sum(axis=1)

    @property
    def repeats(self) -> int:
        return max(1, round(float(self.counts.mean())))

    def budget(self, share: float) -> int:
        """That share of one full pass, in evaluations."""
        return max(1, round(share * self.counts.size))

    def regret(self, picks: np.ndarray | int) -> np.ndarray:
        return self.truth.max() - self.truth[picks]

    def draw(self, candidates: np.ndarray, tasks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One random record of each pair, or NaN where there is none."""
        counts = self.counts[candidates, tasks]
        positions = self.starts[candidates, tasks] + (rng.random(counts.shape) * counts).astype(int)
        return np.where(counts > 0, self.scores[positions], np.nan)

    def draw_one(self, candidate: int, task: int, rng: np.random.Generator) -> float:
        count = self.counts[candidate, task]
        return self.scores[self.starts[candidate, task] + int(rng.random() * count)] if count else np.nan


def recorded_runs(dataset: Dataset, *, min_candidates: int) -> tuple[list[RecordedRun], dict[str, str]]:
    """The runs that can be replayed, and why each other run with per-task outcomes cannot."""
    by_run: dict[str | None, list[Outcome]] = defaultdict(list)
    for outcome in dataset.outcomes:
        if outcome.task_id is not None:
            by_run[outcome.run].append(outcome)
    runs = {name: dataset.runs.get(name or "") or Run(name or "all", name or "all") for name in by_run}
    families = {run.family for run in runs.values() if run.primary}
    usable, skipped = [], {}
    for name, outcomes in by_run.items():
        run = runs[name]
        if not run.primary and run.family in families:
            skipped[run.id] = "a copy of another run"
            continue
        recorded = _tabulate(run, outcomes, dataset, min_candidates)
        if len(recorded.workflows) < min_candidates:
            candidates, tasks = recorded.whole
            skipped[run.id] = (
                f"fewer than {min_candidates} candidates were measured on the same tasks "
                f"(outcomes: {len(outcomes):,}, candidates: {candidates:,}, tasks: {tasks:,})"
            )
        elif np.ptp(recorded.truth) == 0:
            skipped[run.id] = "all its candidates score the same on the tasks that they share"
        else:
            usable.append(recorded)
    return usable, skipped


def _tabulate(run: Run, outcomes: list[Outcome], dataset: Dataset, min_candidates: int) -> RecordedRun:
    """Keep the tasks that most candidates have, then the candidates that have nearly all of those."""
    workflow_ids, rows = np.unique([outcome.workflow_id for outcome in outcomes], return_inverse=True)
    task_ids, columns = np.unique([outcome.task_id or "" for outcome in outcomes], return_inverse=True)
    counts = np.zeros((len(workflow_ids), len(task_ids)), int)
    np.add.at(counts, (rows, columns), 1)
    kept_tasks = (counts > 0).mean(axis=0) > TASK_COVERAGE
    kept_rows = (counts[:, kept_tasks] > 0).sum(axis=1) > CANDIDATE_COVERAGE * kept_tasks.sum()
    if run.source == "journal" or kept_rows.sum() < min_candidates:
        # A race gives its candidates different tasks, and most of them to a few leaders.
        block_rows, block_tasks = _largest_block(counts > 0, min_candidates)
        kept = kept_rows.sum() * kept_tasks.sum() if kept_rows.sum() >= min_candidates else 0
        if block_rows.sum() * block_tasks.sum() > kept:
            kept_rows, kept_tasks = block_rows, block_tasks
    counts = counts[kept_rows][:, kept_tasks]
    order = np.lexsort((columns, rows))
    order = order[(kept_rows[rows] & kept_tasks[columns])[order]]
    scores = np.array([outcome.score for outcome in outcomes], float)[order]
    return RecordedRun(
        run,
        [dataset.workflows[name] for name in workflow_ids[kept_rows].tolist()],
        [dataset.tasks.get(name) or Task("", id=name) for name in task_ids[kept_tasks].tolist()],
        counts,
        counts.cumsum().reshape(counts.shape) - counts,
        # A missing last pair starts one past the end.
        np.append(scores, np.nan),
        (len(workflow_ids), len(task_ids)),
    )


def _largest_block(measured: np.ndarray, min_candidates: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks of candidates and tasks with no pair missing, grown greedily from the most measured candidate."""
    rows, tasks = np.zeros(len(measured), bool), np.ones(measured.shape[1], bool)
    best, most = (rows.copy(), ~tasks), 0
    while not rows.all() and tasks.any():
        row = np.where(rows, -1, measured[:, tasks].sum(axis=1)).argmax()
        rows[row], tasks = True, tasks & measured[row]
        if rows.sum() >= min_candidates and rows.sum() * tasks.sum() > most:
            best, most = (rows.copy(), tasks), rows.sum() * tasks.sum()
    return best
