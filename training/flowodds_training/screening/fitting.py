"""Train the screen."""

from __future__ import annotations

import random
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flowodds.features import Featurizer
from flowodds_training.examples import Examples, Indices
from flowodds_training.network.screen import Screen
from flowodds_training.recipe import Recipe
from flowodds_training.screening import constructed
from flowodds_training.supervised import seed_epoch

_BATCH = 192
_TASKS_PER_STEP = 48
_RECORDED_PAIRS = 20_000
_NOISE = 0.05  # on each entry of an embedding, so that words near the written ones count too
_WEIGHT_DECAY = 0.05
# Marking a sound prompt down costs more than missing a bad one, which a race drops quickly.
_RECORDED_WEIGHT = 3.0
_BEYOND_BY_LEVEL = (0.0, 0.0, 0.35, 1.0)
_JUNK_WORDS = slice(1500, 15_000)


def fit_screen(screen: Screen, examples: Examples, recipe: Recipe) -> None:
    rng, device = seed_epoch([recipe.seed, recipe.screen_steps]), next(screen.parameters()).device
    featurizer = examples.featurizer

    def tensor(values: object) -> Tensor:
        return torch.as_tensor(np.asarray(values), dtype=torch.float32, device=device)

    prompts = constructed.constructed_prompts(_words(featurizer), random.Random(recipe.seed))
    tasks, graded = constructed.constructed_tasks(), constructed.graded_tasks()
    recorded_steps, recorded_tasks = map(tensor, _sound_pairs(examples, rng))
    texts = [prompt.text for prompt in prompts]
    steps = tensor(np.hstack([featurizer.text.encode(texts), featurizer.intents(texts)]))
    task_features = tensor(featurizer.tasks([task.text for task in tasks]))
    graded_features = tensor(featurizer.tasks([text for text, _ in graded]))
    beyond = tensor([_BEYOND_BY_LEVEL[level] for _, level in graded])
    kinds, prompt_kind = np.unique([prompt.kind for prompt in prompts], return_inverse=True)
    # Any other task is of a kind that is not known, and a graded one is some question.
    task_kinds = [*(task.kind for task in tasks), "", "factual questions"]
    verdicts = [[constructed.misses(kind, other) for other in task_kinds] for kind in kinds]
    labels = tensor([[np.nan if verdict is None else verdict for verdict in row] for row in verdicts])
    size = featurizer.text.dimension

    def purposes(rows: Tensor) -> Tensor:
        noise = _NOISE * torch.randn_like(rows[:, : 3 * size]) * (rows[:, : 3 * size] != 0)
        rows = torch.cat([rows[:, : 3 * size] + noise, rows[:, 3 * size :]], -1)
        return screen.read_prompts(rows[:, :size], rows[:, size:-1], rows[:, -1:]).softmax(-1)

    def read_tasks(features: Tensor) -> tuple[Tensor, Tensor]:
        misses, too_hard = screen.read_tasks(features + _NOISE * torch.randn_like(features))
        return misses.sigmoid(), too_hard[:, 0].sigmoid()

    optimizer = torch.optim.AdamW(screen.parameters(), recipe.learning_rate, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, recipe.screen_steps)
    screen.train()
    for _ in range(recipe.screen_steps):
        chosen, real, own, hard = (
            rng.integers(len(pool), size=count)
            for pool, count in (
                (steps, _BATCH),
                (recorded_steps, _BATCH),
                (tasks, _TASKS_PER_STEP),
                (graded, _TASKS_PER_STEP),
            )
        )
        real_misses, real_beyond = read_tasks(recorded_tasks[real])
        graded_misses, graded_beyond = read_tasks(graded_features[hard])
        misses = torch.cat([read_tasks(task_features[own])[0], real_misses[:_TASKS_PER_STEP], graded_misses])
        columns = [*own, *[len(tasks)] * _TASKS_PER_STEP, *[len(tasks) + 1] * _TASKS_PER_STEP]
        # A step that only feeds another may translate or summarise, but may not refuse.
        fixed = np.isin(kinds[prompt_kind[chosen]], [constructed.GENERAL, constructed.USELESS, constructed.ELSEWHERE])
        answers = tensor(~fixed | (rng.random(_BATCH) < 0.6))[:, None]
        missed = purposes(torch.cat([steps[chosen], answers], -1)) @ misses.T
        loss = _log_loss(missed, labels[prompt_kind[chosen]][:, columns]) + _log_loss(graded_beyond, beyond[hard])
        for odds in ((purposes(recorded_steps[real]) * real_misses).sum(-1), real_beyond):
            loss = loss + _RECORDED_WEIGHT * _log_loss(odds, torch.zeros_like(odds))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    screen.eval()


def _log_loss(odds: Tensor, labels: Tensor) -> Tensor:
    known = ~labels.isnan()
    return functional.binary_cross_entropy(odds[known].clamp(1e-6, 1 - 1e-6), labels[known])


def _words(featurizer: Featurizer) -> list[str]:
    tokenizer = featurizer.text.words.tokenizer
    tokens = [tokenizer.id_to_token(number) or "" for number in range(tokenizer.get_vocab_size())]
    words = [token for token in tokens if token.isascii() and token.isalpha() and len(token) > 2]
    return words[_JUNK_WORDS] or ["lorem"]


def _sound_pairs(examples: Examples, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Steps of workflows that did not fail outright, each with a task that it ran on."""
    scores = examples.row_mean(examples.pair_label)
    rows = np.concatenate([own[scores[own] >= np.median(scores[own]) / 2] for _, own in examples.rows_by_run()])
    weights = examples.row_weights[rows]
    drawn = rng.choice(rows, _RECORDED_PAIRS, p=weights / weights.sum())
    tasks = examples.pair_task[examples.row_start[drawn] + rng.integers(examples.row_size[drawn])]
    steps = list(_steps(examples, drawn, rng))
    return np.array(steps), examples.task_features[tasks]


def _steps(examples: Examples, rows: Indices, rng: np.random.Generator) -> Iterator[np.ndarray]:
    for workflow in examples.row_workflow[rows]:
        features = examples.features[workflow]
        step = rng.integers(len(features.node_prompts))
        parts = features.node_prompts, features.node_intents, features.node_numbers[:, :1]
        yield np.concatenate([part[step] for part in parts])
