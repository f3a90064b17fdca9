"""Adapt a scorer on a few prompts of a pool, and rank the others."""

from collections import defaultdict
from zlib import crc32

import numpy as np
from corpus import Pool, can_be_ranked

from flowodds import Scorer
from flowodds.dataset import Dataset, Outcome
from flowodds_training.evaluation.metrics import spearman
from flowodds_training.examples import Examples, Indices, Mask, benchmark_of

SEEN = 20
_DRAWS = 3


def after_adapting(scorer: Scorer, examples: Examples, pool: Pool, keep: Mask) -> dict[str, float]:
    """The Spearman of the adapted scorer, under "", and of length, each a mean over random draws."""
    random, found = np.random.default_rng(crc32(pool.run.id.encode())), defaultdict(list)
    tasks, scores = [examples.tasks[index] for index in pool.sample_tasks], pool.scores
    for _ in range(_DRAWS):
        seen, others = np.split(random.permutation(np.flatnonzero(keep)), [SEEN])
        if can_be_ranked(scores[others]):
            workflows = [examples.workflows[index] for index in pool.workflows[others]]
            odds = scorer.adapt(_outcomes(examples, pool, seen)).score(workflows, tasks)
            found[""].append(spearman(odds.mean(axis=1, dtype=float), scores[others]))
            found["Length"].append(
                spearman(np.array([len(w.nodes[0].prompt) for w in workflows]), scores[others])
            )
    return {name: float(np.mean(values)) for name, values in found.items()}


def _outcomes(examples: Examples, pool: Pool, seen: Indices) -> Dataset:
    tasks = [examples.tasks[index] for index in pool.tasks]
    dataset = Dataset(tasks={task.id: task for task in tasks})
    for place in seen:
        workflow, labels = examples.workflows[pool.workflows[place]], pool.labels[place].tolist()
        dataset.workflows[workflow.id] = workflow
        if examples.row_whole[pool.rows[place]]:
            dataset.outcomes.append(Outcome(workflow.id, None, labels[0], benchmark=benchmark_of(tasks[0])))
        else:
            measured = zip(tasks, labels, strict=True)
            dataset.outcomes += [Outcome(workflow.id, task.id, y) for task, y in measured if not np.isnan(y)]
    return dataset
