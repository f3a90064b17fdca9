"""What a model remembers of its training data: what that looked like, and how hard its tasks were."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flowodds.digest import digest
from flowodds.features import WorkflowFeatures
from flowodds.features.featurizer import TASK_NUMBERS
from flowodds.features.hashing import DIALECTS
from flowodds.features.text import Floats

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Memory:
    """Arrays only, and no text.

    Attributes:
        task_keys: sorted digests of the training tasks; `task_offsets` holds their logit corrections.
        workflow_prototypes, task_prototypes: rows of a unit vector and, last, the similarity to it from
            which something counts as familiar.
        noise: per dialect, the spread in logits of held-out workflows around their predictions.
    """

    FILE = "memory.npz"

    task_keys: NDArray[np.uint64]
    task_offsets: Floats
    workflow_prototypes: Floats
    task_prototypes: Floats
    noise: Floats

    @classmethod
    def load(cls, folder: Path) -> Memory:
        with np.load(folder / cls.FILE, allow_pickle=False) as stored:
            return cls(**{field.name: stored[field.name] for field in fields(cls)})

    def save(self, folder: Path) -> None:
        np.savez(folder / self.FILE, **{field.name: getattr(self, field.name) for field in fields(self)})

    def recall(self, keys: NDArray[np.uint64]) -> tuple[Floats, Flags]:
        """Each task's offset, and whether it was trained on."""
        if not len(self.task_keys):
            return np.zeros(len(keys), np.float32), np.zeros(len(keys), bool)
        places = np.searchsorted(self.task_keys, keys).clip(max=len(self.task_keys) - 1)
        known = self.task_keys[places] == keys
        return self.task_offsets[places] * known, known

    def unfamiliar_workflows(self, batch: Sequence[WorkflowFeatures]) -> Flags:
        return _far_from(workflow_looks(batch), self.workflow_prototypes)

    def unfamiliar_tasks(self, features: Floats) -> Flags:
        return _far_from(task_looks(features), self.task_prototypes)

    def workflow_noise(self, batch: Sequence[WorkflowFeatures], unfamiliar: Flags) -> Floats:
        usual = np.array([features.context[: len(DIALECTS)] for features in batch]) @ self.noise
        return np.where(unfamiliar, self.noise.max(), usual)


def task_keys(texts: Sequence[str]) -> NDArray[np.uint64]:
    return np.array([int(digest(" ".join(text.split()))[:16], 16) for text in texts], np.uint64)


def workflow_looks(batch: Sequence[WorkflowFeatures]) -> Floats:
    """Unit vectors that say what a workflow looks like, whatever it would score."""
    parts = (
        np.array([features.code for features in batch]),
        np.array([features.prompts for features in batch]),
        np.array([features.context[: len(DIALECTS)] for features in batch]),
    )
    return unit_rows(np.concatenate([unit_rows(part) for part in parts], axis=1))


def task_looks(features: Floats) -> Floats:
    return unit_rows(features[:, :-TASK_NUMBERS])


def _far_from(looks: Floats, prototypes: Floats) -> Flags:
    # einsum, because a matrix product would wake a BLAS thread on every core.
    return (np.einsum("ik,jk->ij", looks, prototypes[:, :-1]) < prototypes[:, -1]).all(axis=1)


def unit_rows(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))
