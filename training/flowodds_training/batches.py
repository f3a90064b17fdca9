"""Cut examples into training batches."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flowodds_training.examples import Examples, Indices, Mask, groups
from flowodds_training.recipe import Recipe

_ROWS_OF_ONE_HEAT = 32
_TASKS_FOR_WHOLE_SCORE = 4


class Batch(NamedTuple):
    """Rows, and for each a padded list of its pairs."""

    rows: Indices
    pairs: Indices
    present: Mask


def draw_batches(examples: Examples, recipe: Recipe, random: np.random.Generator) -> list[Batch]:
    """One epoch: every pair once if `recipe.every_pair`, or else rows by their weights, on some tasks."""
    batches, current = [], np.zeros((0, 3), np.int64)
    for piece in _pieces(examples, recipe, random):
        if len(current) + len(piece) > recipe.batch_size and len(current):
            batches.append(current)
            current = piece
        else:
            current = np.concatenate([current, piece])
    shuffled = np.lexsort((random.random(len(examples)), examples.pair_row)) if recipe.every_pair else None
    result = []
    for batch in [*batches, current]:
        rows, starts, lengths = batch.T
        steps = np.arange(lengths.max())
        present = steps < lengths[:, None]
        if shuffled is None:
            # Evenly spaced from a random start: as good as a shuffle, without sorting millions of pairs.
            spread = (steps * present + random.random((len(rows), 1))) / lengths[:, None]
            pairs = starts[:, None] + (spread * examples.row_size[rows, None]).astype(np.int64)
        else:
            pairs = shuffled[starts[:, None] + steps * present]
        result.append(Batch(rows, pairs, present))
    return [result[index] for index in random.permutation(len(result))]


def _pieces(examples: Examples, recipe: Recipe, random: np.random.Generator) -> list[Indices]:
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
    if recipe.ranking_weight:
        # The ranking loss compares rows of one heat, so they travel together.
        sets = [members for _, members in groups(examples.row_heat[entries[:, 0]], entries)]
    else:
        sets = [entries]
    size = min(_ROWS_OF_ONE_HEAT, recipe.batch_size) if recipe.ranking_weight else recipe.batch_size
    pieces = [piece for members in sets for piece in np.array_split(members, -(-len(members) // size))]
    odds = np.array(
        [1.0 if recipe.every_pair else examples.row_weights[piece[:, 0]].mean() for piece in pieces]
    )
    drawn = np.flatnonzero(random.random(len(pieces)) < odds / odds.max())
    # Single prompts go apart from larger graphs, where they would be mostly padding.
    return sorted(
        (pieces[index] for index in random.permutation(drawn)), key=lambda piece: _is_single(examples, piece)
    )


def _is_single(examples: Examples, piece: Indices) -> bool:
    return all(
        len(examples.features[index].node_numbers) == 1 for index in examples.row_workflow[piece[:, 0]]
    )
