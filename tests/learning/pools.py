"""Made-up pools of prompts, whose true scores are known."""

import itertools
from functools import cache

import numpy as np

from flowodds import Scorer, Workflow

SENTENCES = {
    "Think step by step.": 0.0,
    "Check your arithmetic twice.": 0.8,
    "Write in the voice of a ship's captain.": -1.2,
    "Keep the reply short.": -0.4,
    "Name the units.": 0.4,
    "Restate the question first.": 0.0,
}
TASKS = [f"A shop sells {n + 2} pens a day. How many does it sell in {n % 7 + 2} days?" for n in range(40)]


@cache
def scorer():
    return Scorer.load(device="cpu")


def prompted(prompt, model=None, **node):
    return Workflow.from_dict({"nodes": [{"id": "answer", "prompt": prompt, **node}], "model": model})


def pool():
    """Every choice of the sentences, shuffled, with its true mean score."""
    choices = np.random.default_rng(0).permutation(list(itertools.product([False, True], repeat=6)))
    workflows = [prompted(" ".join(["Solve it.", *itertools.compress(SENTENCES, row)])) for row in choices]
    return workflows, 1 / (1 + np.exp(-(choices @ list(SENTENCES.values()))))


def trials(workflows, truth, tasks=TASKS, seed=0):
    rng = np.random.default_rng(seed)
    return [(w, task, rng.random() < p) for w, p in zip(workflows, truth, strict=True) for task in tasks]


def means(scorer, workflows, tasks=TASKS, **options):
    return scorer.score(workflows, tasks, **options).mean(axis=1)


def correlation(first, second):
    return np.corrcoef(first, second)[0, 1]
