"""The arrays that the network reads, for one workflow and for a batch."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, chain, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowodds.features.text import Floats

PADDED = ("node_", "fact_", "ngram_")
_NOT_ARRAYS = ("links", "llms")


class WorkflowFeatures(NamedTuple):
    """One workflow's inputs. Those named `node_*` have a row per step, and there is at least one step.

    The last four are new in version 2, and empty in version 1.

    Attributes:
        style: numbers about the wording of the prompt that gives the answer.
        node_intents: what tells a sound prompt from junk or a refusal, beside `node_prompts`.
        node_shares: how much of the work each step does. They add up to 1.
        llms: each named LLM with its share of the steps, in order of first use.
    """

    node_prompts: Floats
    node_operators: Floats
    node_calls: Floats
    node_numbers: Floats
    links: list[tuple[int, int]]
    code: Floats
    prompts: Floats
    final_prompt: Floats
    numbers: Floats
    design: Floats
    context: Floats
    fact_ids: NDArray[np.int32]
    fact_weights: Floats
    ngram_ids: NDArray[np.int32]
    ngram_weights: Floats
    style: Floats = np.zeros(0, np.float32)
    node_intents: Floats = np.zeros(0, np.float32)
    node_shares: Floats = np.zeros(0, np.float32)
    llms: tuple[tuple[str, float], ...] = ()


# Fields of `WorkflowFeatures`, each for a whole batch: a NumPy call costs more than a workflow's numbers.
Columns = dict[str, Iterable[Any]]


def from_columns(columns: Mapping[str, Iterable[Any]]) -> list[WorkflowFeatures]:
    defaults = {name: repeat(value) for name, value in WorkflowFeatures._field_defaults.items()}
    return list(map(WorkflowFeatures, *map({**defaults, **columns}.__getitem__, WorkflowFeatures._fields)))


def end_to_end(rows: Iterable[Iterable[float]]) -> Floats:
    return np.fromiter(chain.from_iterable(rows), np.float32)


def cut(array: NDArray[Any], lengths: Iterable[int]) -> list[NDArray[Any]]:
    """Consecutive views of these lengths."""
    return [array[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


def collate(batch: Sequence[WorkflowFeatures], without: Collection[str] = ()) -> dict[str, NDArray[Any]]:
    """Stack and zero-pad. `adjacency[b, i, j]` counts the links from step j to step i."""
    sizes = np.array([len(features.node_numbers) for features in batch])
    mask = np.arange(sizes.max()) < sizes[:, None]
    arrays: dict[str, NDArray[Any]] = {"node_mask": mask.astype(np.float32)}
    arrays["adjacency"] = adjacency = np.zeros((*mask.shape, mask.shape[1]), np.float32)
    links = [(row, target, source) for row, features in enumerate(batch) for source, target in features.links]
    if links:
        np.add.at(adjacency, tuple(np.array(links).T), 1)
    for name, values in zip(WorkflowFeatures._fields, zip(*batch, strict=True), strict=True):
        if name not in _NOT_ARRAYS and name not in without:
            arrays[name] = _pad(values) if name.startswith(PADDED) else np.array(values)
    return arrays


def _pad(values: Sequence[NDArray[Any]]) -> NDArray[Any]:
    longest = max(1, *map(len, values))
    padded = np.zeros((len(values), longest, *values[0].shape[1:]), values[0].dtype)
    for row, value in enumerate(values):
        padded[row, : len(value)] = value
    return padded
