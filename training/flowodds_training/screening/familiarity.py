"""Learn which kinds of task a broad corpus lacks.

Distance from the training tasks cannot tell, once they are of many kinds: it mostly measures length, and a
support ticket is nearer to them than a trivia question is.
"""

from __future__ import annotations

import random
import warnings

import numpy as np
from sklearn.neural_network import MLPClassifier

from flowodds.features.text import Floats
from flowodds.inference.memory import kind_inputs
from flowodds_training.examples import Examples, benchmark_of, groups
from flowodds_training.screening import constructed

_BROAD = 20  # benchmarks; a narrower corpus is well described by its clusters
_TASKS_PER_BENCHMARK = 300
_LEANING = 0.5  # logits toward unfamiliar: a needless flag costs less than a missing one
_HIDDEN, _EPOCHS, _RIDGE = 48, 40, 0.05


def fit_kinds(examples: Examples, seed: int) -> tuple[Floats, Floats] | None:
    """The two layers of `Memory`'s judge of kinds, or None where the corpus is too narrow for one."""
    used = np.array(
        [task for task in np.unique(examples.pair_task) if examples.tasks[task].text.strip()], int
    )
    names, benchmarks = np.unique(
        [benchmark_of(examples.tasks[task]) or "" for task in used], return_inverse=True
    )
    if len(names) < _BROAD:
        return None
    rng = random.Random(seed)
    recorded = [
        task
        for _, own in groups(benchmarks, used)
        for task in rng.sample(list(own), min(len(own), _TASKS_PER_BENCHMARK))
    ]
    familiar, foreign = (examples.featurizer.tasks(texts) for texts in constructed.tasks_by_familiarity(rng))
    inputs = kind_inputs(np.vstack([examples.task_features[recorded], familiar, foreign]))
    labels = np.arange(len(inputs)) >= len(inputs) - len(foreign)
    with warnings.catch_warnings(action="ignore"):  # the epochs are fixed, and it warns of that
        judge = MLPClassifier([_HIDDEN], alpha=_RIDGE, max_iter=_EPOCHS, random_state=seed).fit(
            inputs, labels
        )
    hidden, output = (
        np.vstack(layer).astype(np.float32) for layer in zip(judge.coefs_, judge.intercepts_, strict=True)
    )
    output[-1] += _LEANING
    return hidden, output
