"""What a model remembers of its training data: what that looked like, and how hard its tasks were."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flowodds.digest import digest
from flowodds.features import WorkflowFeatures
from flowodds.features.hashing import DIALECTS
from flowodds.features.tasks import TASK_NUMBERS
from flowodds.features.text import Floats

Flags = NDArray[np.bool_]
_KIND_GAIN = 4  # a unit vector's entries are small beside the numbers


@dataclass(frozen=True)
class Memory:
    """Arrays only, and no text but the names of LLMs.

    Attributes:
        task_keys: sorted digests of the training tasks; `task_offsets` holds their logit corrections.
        workflow_prototypes, task_prototypes: rows of a unit vector and, last, the similarity to it from
            which something counts as familiar.
        noise: per dialect, the spread in logits of held-out workflows around their predictions.
        llm_slope: the logits that one unit of ability is worth, in an array of one.
        llm_names, llm_corrections: the LLMs that training met, and how much abler than the table says.
        kind_hidden, kind_output: two layers, each with its bias last, that tell the kinds of task that
            training saw from others. Only a model trained on many benchmarks has them.
    """

    FILE = "memory.npz"

    task_keys: NDArray[np.uint64]
    task_offsets: Floats
    workflow_prototypes: Floats
    task_prototypes: Floats
    noise: Floats
    llm_slope: Floats = field(default_factory=lambda: np.zeros(1, np.float32))
    llm_names: NDArray[np.str_] = field(default_factory=lambda: np.zeros(0, str))
    llm_corrections: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    kind_hidden: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    kind_output: Floats = field(default_factory=lambda: np.zeros(0, np.float32))

    @classmethod
    def load(cls, folder: Path) -> Memory:
        with np.load(folder / cls.FILE, allow_pickle=False) as stored:
            return cls(**{part.name: stored[part.name] for part in fields(cls) if part.name in stored})

    def save(self, folder: Path) -> None:
        np.savez(folder / self.FILE, **{part.name: getattr(self, part.name) for part in fields(self)})

    @cached_property
    def corrections(self) -> dict[str, float]:
        return dict(zip(self.llm_names.tolist(), self.llm_corrections.tolist(), strict=True))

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
        far = _far_from(task_looks(features), self.task_prototypes)
        if not len(self.kind_hidden):
            return far
        hidden = np.maximum(_layer(kind_inputs(features), self.kind_hidden), 0)
        return far & (_layer(hidden, self.kind_output)[:, 0] > 0)

    def workflow_noise(self, batch: Sequence[WorkflowFeatures], unfamiliar: Flags, spreads: Floats) -> Floats:
        """In logits: the usual error, and the doubt about the ability of each workflow's LLMs."""
        usual = np.array([features.context[: len(DIALECTS)] for features in batch]) @ self.noise
        return np.hypot(np.where(unfamiliar, self.noise.max(), usual), self.llm_slope * spreads)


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


def kind_inputs(features: Floats) -> Floats:
    return np.hstack([_KIND_GAIN * task_looks(features), features[:, -TASK_NUMBERS:]])


def _layer(inputs: Floats, weights: Floats) -> Floats:
    return np.einsum("ij,jk->ik", inputs, weights[:-1]) + weights[-1]


def _far_from(looks: Floats, prototypes: Floats) -> Flags:
    # einsum, because a matrix product would wake a BLAS thread on every core.
    return (np.einsum("ik,jk->ij", looks, prototypes[:, :-1]) < prototypes[:, -1]).all(axis=1)


def unit_rows(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))
