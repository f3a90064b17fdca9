"""All the outcomes that a scorer has learned from, as numbers alone. It holds no text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from flowodds.learning.arrays import Array, logit
from flowodds.learning.outcomes import Predict, Table, predict_pairs
from flowodds.learning.parts import Describer, short_digest
from flowodds.workflow import Workflow

# A predicted logit is split into the task's ease, which is this workflow's logit, and the rest, its merit.
# So each is trusted separately, and a pair's odds do not depend on what else is scored with it.
_PLAIN = Workflow.from_dict({"nodes": [{"id": "answer", "prompt": "Solve the task."}]})


class Evidence(NamedTuple):
    """The keys are sorted digests. From `workflow` on, there is one entry per outcome."""

    workflow_keys: Array
    parts: Array
    doubt: Array
    task_keys: Array
    ease: Array
    run_keys: Array
    workflow: Array
    task: Array
    run: Array
    score: Array
    whole: Array
    merit: Array


def task_ease(predict: Predict, texts: Sequence[str]) -> Array:
    return logit(predict([_PLAIN], texts).odds[0])


def name_keys(names: Iterable[tuple[str, str]]) -> Array:
    return np.array([short_digest(*name) for name in names], np.uint64)


def gather(table: Table, predict: Predict, describer: Describer, earlier: Evidence | None) -> Evidence | None:
    """The earlier evidence together with the table's, or None if the table adds nothing."""
    if not table.score:
        return None
    odds, doubt = predict_pairs(predict, table)
    # A workflow with an error scores 0 because of that error, which says nothing about its parts.
    sound = odds > 0
    if not sound.any():
        return None
    ease = task_ease(predict, [text for text, _ in table.tasks])
    workflow, task, run, score, whole = (
        np.array(column)[sound]
        for column in (table.workflow, table.task, table.run, table.score, table.whole)
    )
    keys, parts = describer.describe(table.workflows, table.models)
    tasks, runs, merit = name_keys(table.tasks), name_keys(table.runs), logit(odds[sound]) - ease[task]
    new = Evidence(keys, parts, doubt, tasks, ease, runs, workflow, task, run, score, whole, merit)
    return _indexed(new if earlier is None else _joined(earlier, new))


def _joined(first: Evidence, second: Evidence) -> Evidence:
    second = second._replace(
        workflow=second.workflow + len(first.workflow_keys),
        task=second.task + len(first.task_keys),
        run=second.run + len(first.run_keys),
    )
    return Evidence(*map(np.concatenate, zip(first, second, strict=True)))


def _indexed(evidence: Evidence) -> Evidence:
    """Keep one entry for each key that an outcome refers to."""
    workflows, workflow = _distinct(evidence.workflow_keys, evidence.workflow)
    tasks, task = _distinct(evidence.task_keys, evidence.task)
    runs, run = _distinct(evidence.run_keys, evidence.run)
    return evidence._replace(
        workflow_keys=evidence.workflow_keys[workflows],
        parts=evidence.parts[workflows],
        doubt=evidence.doubt[workflows],
        task_keys=evidence.task_keys[tasks],
        ease=evidence.ease[tasks],
        run_keys=evidence.run_keys[runs],
        workflow=workflow,
        task=task,
        run=run,
    )


def _distinct(keys: Array, index: Array) -> tuple[Array, Array]:
    """The entries to keep, in the order of their keys, and `index` pointing into those."""
    used = np.flatnonzero(np.bincount(index))
    _, first, place = np.unique(keys[used], return_index=True, return_inverse=True)
    renumbered = np.zeros(len(keys), np.int32)
    renumbered[used] = place
    return used[first], renumbered[index]
