"""Build a model's memory of its training data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from flowodds.features.hashing import DIALECTS
from flowodds.features.text import Floats
from flowodds.inference.memory import Memory, task_keys, task_looks, unit_rows, workflow_looks
from flowodds_training.examples import Examples, benchmark_of, groups
from flowodds_training.targets import Reals, soft_logit

_EXAMPLES_PER_PROTOTYPE = 60
_MAX_PROTOTYPES = 48
# The share of training examples left outside the clusters, and a similarity that is always familiar, for
# data too uniform to show what varies. Tasks need the larger share: short ones lie far from everything.
_WORKFLOW_REACH, _TASK_REACH = (0.02, 0.82), (0.1, 0.7)
_DEFAULT_NOISE = 1.0
_MIN_ROWS_FOR_NOISE = 10


def empty_memory(examples: Examples) -> Memory:
    return Memory(
        task_keys=np.zeros(0, np.uint64),
        task_offsets=np.zeros(0, np.float32),
        workflow_prototypes=np.zeros((0, workflow_looks(examples.features[:1]).shape[1] + 1), np.float32),
        task_prototypes=np.zeros((0, task_looks(examples.task_features[:1]).shape[1] + 1), np.float32),
        noise=np.full(len(DIALECTS), _DEFAULT_NOISE, np.float32),
    )


def remember(memory: Memory, examples: Examples, task_offsets: Reals) -> Memory:
    """Add these examples to a memory. `task_offsets` adds to the offsets that it already holds."""
    tasks = np.array(
        [task for task in np.unique(examples.pair_task) if examples.tasks[task].text.strip()], int
    )
    new_keys, places = np.unique(
        task_keys([examples.tasks[task].text for task in tasks]), return_inverse=True
    )
    new_offsets = np.bincount(places, task_offsets[tasks], len(new_keys)) / np.bincount(places)
    keys, places = np.unique(np.concatenate([memory.task_keys, new_keys]), return_inverse=True)
    offsets = np.bincount(places, np.concatenate([memory.task_offsets, new_offsets]), len(keys))

    features = [examples.features[index] for index in np.unique(examples.pair_workflow)]
    dialects = np.array([f.context[: len(DIALECTS)].argmax() for f in features])
    used = np.unique(examples.pair_task)
    benchmarks = np.unique([benchmark_of(examples.tasks[task]) or "" for task in used], return_inverse=True)[
        1
    ]
    workflow_prototypes = _prototypes(workflow_looks(features), dialects, *_WORKFLOW_REACH)
    task_prototypes = _prototypes(task_looks(examples.task_features[used]), benchmarks, *_TASK_REACH)
    return replace(
        memory,
        task_keys=keys,
        task_offsets=offsets.astype(np.float32),
        workflow_prototypes=np.vstack([memory.workflow_prototypes, workflow_prototypes]),
        task_prototypes=np.vstack([memory.task_prototypes, task_prototypes]),
    )


def _prototypes(looks: Floats, kinds: np.ndarray, outside: float, alike: float) -> Floats:
    """Cluster centres, each followed by the similarity from which it counts as near.

    Kinds are clustered apart, so that a small one is not swallowed by a large one.
    """
    found = []
    for _, members in groups(kinds, np.arange(len(looks))):
        count = min(-(-len(members) // _EXAMPLES_PER_PROTOTYPE), _MAX_PROTOTYPES)
        found.append(MiniBatchKMeans(count, n_init=1, random_state=0).fit(looks[members]).cluster_centers_)
    centres = unit_rows(np.vstack(found))
    reach = min(float(np.quantile((looks @ centres.T).max(axis=1), outside)), alike)
    return np.column_stack([centres, np.full(len(centres), reach)]).astype(np.float32)


def measure_noise(memory: Memory, held_out: list[tuple[Examples, Reals]]) -> Memory:
    """From each member's validation examples and its logit for their pairs: the error within heats."""
    errors: list[list[float]] = [[] for _ in DIALECTS]
    for examples, logits in held_out:
        residuals = soft_logit(examples.row_mean(examples.pair_label)) - examples.row_mean(logits)
        for _, rows in examples.rows_by_heat():
            for row in rows if len(rows) > 2 else ():
                dialect = examples.features[examples.row_workflow[row]].context[: len(DIALECTS)].argmax()
                errors[dialect].append(residuals[row] - residuals[rows].mean())
    measured = [
        np.sqrt(np.mean(np.square(values))) if len(values) >= _MIN_ROWS_FOR_NOISE else earlier
        for values, earlier in zip(errors, memory.noise, strict=True)
    ]
    return replace(memory, noise=np.array(measured, np.float32))
