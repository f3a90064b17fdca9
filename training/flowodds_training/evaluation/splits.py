"""Ways to hold data out. In each, a row is tested in at most one fold."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flowodds.errors import InputError
from flowodds_training.examples import SPLITS, Examples, Mask, benchmark_of

FOLDS = 5


class Fold(NamedTuple):
    name: str
    train: Mask
    test: Mask


def default_split(examples: Examples) -> str:
    if (examples.pair_split == SPLITS.index("test")).any():
        return "given"
    return "run" if len({run.family for run in examples.runs}) > 1 else "workflow"


def make_folds(examples: Examples, split: str, seed: int = 0, count: int = FOLDS) -> list[Fold]:
    random = np.random.default_rng(seed)
    graded = ~examples.pair_whole
    if split == "given":
        folds = [_fold("test", examples.pair_split == SPLITS.index("test"))]
    elif split == "row":  # a tenth, as in the paper; training takes its validation tenth from the rest
        folds = [_fold("test", graded & (random.random(len(examples)) < 0.1))]
    elif split == "task":
        texts = [task.text or task.id for task in examples.tasks]
        folds = [_fold("test", graded & (_deal(texts, count, random)[examples.pair_task] == 0))]
    elif split == "workflow":  # copies under other ids, or for other LLMs, go together
        contents = [
            str((w.nodes, w.edges)) if w.code is None else w.code + w.prompts for w in examples.workflows
        ]
        dealt = _deal(contents, count, random)[examples.pair_workflow]
        folds = [_fold(str(number), dealt == number) for number in range(count)]
    elif split == "run":
        recorded = [-1 if run.fold is None else run.fold for run in examples.runs]
        families = [run.family for run in examples.runs]
        dealt = np.array(recorded) if len(set(recorded) - {-1}) > 1 else _deal(families, count, random)
        folds = [_fold(str(number), dealt[examples.pair_run] == number) for number in range(dealt.max() + 1)]
    else:
        folds = _domain_folds(examples)
    folds = [fold for fold in folds if fold.test.any() and fold.train.any()]
    if not folds:
        raise InputError(f"the data cannot be split by {split!r}: one side would be empty")
    return folds


def _domain_folds(examples: Examples) -> list[Fold]:
    first_tasks = examples.pair_task[examples.row_start[examples.pair_row]]
    of_task = np.array([(benchmark_of(task) or "").lower() for task in examples.tasks], object)
    of_run = np.array([(run.benchmark or "").lower() for run in examples.runs], object)[examples.pair_run]
    domains = np.where(of_run == "", of_task[first_tasks], of_run)
    return [_fold(domain, domains == domain) for domain in sorted(set(domains))]


def _fold(name: str, test: Mask) -> Fold:
    return Fold(name, ~test, test)


def _deal(keys: list[str], count: int, random: np.random.Generator) -> np.ndarray:
    """A fold number per key. Equal keys get the same one."""
    distinct = sorted(set(keys))
    number_of = dict(zip(distinct, random.permutation(len(distinct)) % count, strict=True))
    return np.array([number_of[key] for key in keys])


def with_fewer_labels(examples: Examples, folds: list[Fold], share: float) -> list[Fold]:
    """Keep a random share of the labels: of the pairs, or of the rows where one score covers a benchmark."""
    random = np.random.default_rng(1)
    by_row, by_pair = random.random(len(examples.row_run))[examples.pair_row], random.random(len(examples))
    kept = np.where(examples.pair_whole, by_row, by_pair) < share
    return [fold._replace(train=fold.train & kept) for fold in folds]
