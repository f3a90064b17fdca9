"""Groups of similar tasks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from flowodds import Task
from flowodds.errors import InputError
from flowodds_search.graders import task_field, whole_task


def cluster_tasks(
    tasks: Sequence[Task], count: int, field: str | None, embedder: Any, seed: int
) -> list[list[Task]]:
    """By the topic in `field` if one is named, else by k-means. No cluster is empty."""
    if field is None:
        labels = k_means(
            embedder.embed_tasks([whole_task(task) for task in tasks]), min(count, len(tasks)), seed
        ).tolist()
    else:
        labels = [task_field(task, field) for task in tasks]
    clusters: dict[str, list[Task]] = {}
    for task, label in zip(tasks, labels, strict=True):
        if label is None:
            raise InputError(f"task {task.id!r} has no field {field!r} to cluster by")
        clusters.setdefault(str(label), []).append(task)
    return list(clusters.values())


def k_means(points: np.ndarray, count: int, seed: int, restarts: int = 5) -> np.ndarray:
    """The label of each point, from the best of several k-means++ starts."""
    rng, points = np.random.default_rng(seed), np.asarray(points, float)
    return min(
        (_lloyd(points, _spread_out(points, count, rng)) for _ in range(restarts)), key=lambda fit: fit[0]
    )[1]


def _distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.maximum((points**2).sum(1)[:, None] - 2 * points @ centres.T + (centres**2).sum(1), 0)


def _spread_out(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    chosen = [int(rng.integers(len(points)))]
    while len(chosen) < count and (gaps := _distances(points, points[chosen]).min(1)).max() > 1e-9:
        chosen.append(int(rng.choice(len(points), p=gaps / gaps.sum())))
    return points[chosen]


def _lloyd(points: np.ndarray, centres: np.ndarray) -> tuple[float, np.ndarray]:
    labels = np.full(len(points), -1)
    for _ in range(100):
        distances = _distances(points, centres)
        previous, labels = labels, distances.argmin(1)
        if (labels == previous).all():
            break
        centres = np.stack([points[labels == label].mean(0) for label in np.unique(labels)])
    return float(distances.min(1).sum()), labels
