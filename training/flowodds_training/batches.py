"""Cut examples into training batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flowodds_training.examples import Examples, Indices, Mask
from flowodds_training.recipe import Recipe

_ROWS_OF_ONE_RUN = 32
_TASKS_FOR_WHOLE_SCORE = 4


class Batch(NamedTuple):
    """Rows, and for each a padded list of its pairs."""

    rows: Indices
    pairs: Indices
    present: Mask


def draw_batches(examples: Examples, recipe: Recipe, random: np.random.Generator) -> list[Batch]:
    """One epoch: every pair once if `recipe.every_pair`, or else every row once on some of its tasks."""
    shuffled = np.lexsort((random.random(len(examples)), examples.pair_row))
    pieces = list(_pieces(examples, recipe, random))
    batches, current = [], np.zeros((0, 3), np.int64)
    for piece in pieces:
        if len(current) + len(piece) > recipe.batch_size and len(current):
            batches.append(current)
            current = piece
        else:
            current = np.concatenate([current, piece])
    result = []
    for batch in [*batches, current]:
        rows, starts, lengths = batch.T
        steps = np.arange(lengths.max())
        present = steps < lengths[:, None]
        result.append(Batch(rows, shuffled[starts[:, None] + steps * present], present))
    return [result[index] for index in random.permutation(len(result))]


def _pieces(examples: Examples, recipe: Recipe, random: np.random.Generator) -> Iterator[Indices]:
    """Groups of (row, first pair, pair count) that stay in one batch."""
    rows, width = examples.rows, recipe.tasks_per_row
    sizes, starts = examples.row_size[rows], examples.row_start[rows]
    sizes = np.where(examples.row_whole[rows], np.minimum(sizes, min(width, _TASKS_FOR_WHOLE_SCORE)), sizes)
    counts = -(-sizes // width) if recipe.every_pair else np.ones_like(sizes)
    skipped = (np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)) * width
    entries = np.column_stack(
        [
            np.repeat(rows, counts),
            np.repeat(starts, counts) + skipped,
            np.minimum(np.repeat(sizes, counts) - skipped, width),
        ]
    )
    entries = entries[random.permutation(len(entries))]
    if not recipe.ranking_weight:
        yield from np.array_split(entries, -(-len(entries) // recipe.batch_size))
        return
    # The ranking loss compares rows of one run, so they travel together.
    runs = examples.row_run[entries[:, 0]]
    for run in random.permutation(np.unique(runs)):
        members = entries[runs == run]
        yield from np.array_split(members, -(-len(members) // min(_ROWS_OF_ONE_RUN, recipe.batch_size)))
