"""Train the screen."""

from __future__ import annotations

import random
from collections import Counter

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flowodds.features import Featurizer
from flowodds_training.examples import Examples
from flowodds_training.network.screen import PURPOSES, Screen, in_place
from flowodds_training.recipe import Recipe
from flowodds_training.screening import constructed
from flowodds_training.supervised import seed_epoch

_PROMPTS_PER_STEP, _TASKS_PER_STEP = 160, 64
_NOISE = 0.04  # on each entry of an embedding, so that words near the written ones count too
_WEIGHT_DECAY = 0.05
# Marking a sound prompt down costs more than missing a bad one, which a race drops quickly.
_SOUND_WEIGHT = 4.0
_RECORDED_WEIGHT = 5.0
_BEYOND_BY_LEVEL = (0.0, 0.0, 0.3, 1.0)
_COMMON_WORDS = slice(1500, 15_000)


class _Lessons:
    """Constructed prompts and tasks with their labels, and recorded ones that are taken to be sound."""

    def __init__(self, screen: Screen, examples: Examples, seed: int) -> None:
        self._screen, self._rng = screen, seed_epoch([seed, len(examples)])
        self._device, featurizer = next(screen.parameters()).device, examples.featurizer
        self._size = featurizer.text.dimension
        prompts = constructed.constructed_prompts(_words(featurizer), random.Random(seed))
        tasks, graded = constructed.constructed_tasks(), constructed.graded_tasks()
        texts = [prompt.text for prompt in prompts]
        self._steps = self._tensor(np.hstack([featurizer.text.encode(texts), featurizer.intents(texts)]))
        self._tasks = self._tensor(featurizer.tasks([task.text for task in tasks]))
        self._graded = self._tensor(featurizer.tasks([text for text, _ in graded]))
        self._beyond = self._tensor([_BEYOND_BY_LEVEL[level] for _, level in graded])
        self._purpose = self._tensor([PURPOSES.index(prompt.kind) for prompt in prompts]).long()
        kinds = [*(task.kind for task in tasks), constructed.RECORDED, constructed.QUESTION]
        self._misses = self._tensor(
            [[constructed.misses(purpose, kind) for purpose in PURPOSES] for kind in kinds]
        )
        steps, recorded_tasks, odds = _sound_steps(examples, self._rng)
        self._recorded_steps = self._tensor(steps)
        self._recorded_tasks = self._tensor(examples.task_features[recorded_tasks])
        self._recorded_kind = len(tasks) + np.array(
            ["?" in examples.tasks[task].text for task in recorded_tasks]
        )
        self._recorded_bounds = odds.cumsum()[:-1]

    def loss(self) -> Tensor:
        rng, count = self._rng, len(self._tasks)
        prompts = rng.integers(len(self._steps), size=_PROMPTS_PER_STEP)
        recorded = np.searchsorted(self._recorded_bounds, rng.random(_PROMPTS_PER_STEP))
        tasks, graded = (rng.integers(size, size=_TASKS_PER_STEP) for size in (count, len(self._graded)))
        misses, beyond = self._read_tasks(
            torch.cat([self._tasks[tasks], self._graded[graded], self._recorded_tasks[recorded]])
        )
        made_up, real = self._purposes(
            torch.cat([self._steps[prompts], self._recorded_steps[recorded, :-1]])
        ).chunk(2)
        kinds = [*tasks, *[count + 1] * _TASKS_PER_STEP, *self._recorded_kind[recorded]]
        purposes = self._purpose[prompts]
        surprises = functional.nll_loss(made_up.clamp(min=1e-6).log(), purposes, reduction="none")
        loss = (surprises * torch.where(purposes == 0, _SOUND_WEIGHT, 1.0)).mean()
        loss = loss + len(PURPOSES) * _log_loss(misses, self._misses[kinds])
        loss = loss + _log_loss(beyond[_TASKS_PER_STEP : 2 * _TASKS_PER_STEP], self._beyond[graded])
        real = in_place(real, self._recorded_steps[recorded, -1:])
        for odds in ((real * misses[-_PROMPTS_PER_STEP:].detach()).sum(-1), beyond[-_PROMPTS_PER_STEP:]):
            loss = loss - _RECORDED_WEIGHT * (1 - odds).clamp(min=1e-6).log().mean()
        return loss

    def _purposes(self, steps: Tensor) -> Tensor:
        texts, numbers = steps[:, : 3 * self._size], steps[:, 3 * self._size :]
        prompts, others = (texts + _NOISE * torch.randn_like(texts) * (texts != 0)).split(
            [self._size, 2 * self._size], -1
        )
        return self._screen.read_prompts(prompts, torch.cat([others, numbers], -1)).softmax(-1)

    def _read_tasks(self, features: Tensor) -> tuple[Tensor, Tensor]:
        misses, beyond = self._screen.read_tasks(features + _NOISE * torch.randn_like(features))
        return misses.sigmoid(), beyond[:, 0].sigmoid()

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(np.asarray(values, np.float32), device=self._device)


def fit_screen(screen: Screen, examples: Examples, recipe: Recipe) -> None:
    if not recipe.screen_steps:
        return
    lessons = _Lessons(screen.train(), examples, recipe.seed)
    optimizer = torch.optim.AdamW(
        screen.parameters(), recipe.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, recipe.screen_steps)
    for _ in range(recipe.screen_steps):
        optimizer.zero_grad()
        lessons.loss().backward()
        optimizer.step()
        schedule.step()
    screen.eval()


def _log_loss(odds: Tensor, labels: Tensor) -> Tensor:
    """A label of NaN says nothing."""
    weights = (~labels.isnan()).float()
    return functional.binary_cross_entropy(odds.clamp(1e-6, 1 - 1e-6), labels.nan_to_num(), weights)


def _words(featurizer: Featurizer) -> list[str]:
    tokenizer = featurizer.text.words.tokenizer
    tokens = [tokenizer.id_to_token(number) or "" for number in range(tokenizer.get_vocab_size())]
    words = [token for token in tokens if token.isascii() and token.isalpha() and len(token) > 2]
    return words[_COMMON_WORDS] or ["lorem"]


def _sound_steps(examples: Examples, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distinct steps of workflows that did not fail outright, a task of each, and odds to draw it by."""
    scores, found = examples.row_mean(examples.pair_label), {}
    for run, rows in examples.rows_by_run():
        for row in rows[scores[rows] >= np.median(scores[rows]) / 2]:
            features = examples.features[examples.row_workflow[row]]
            for step, prompt in enumerate(features.node_prompts):
                found[prompt.tobytes()] = features, step, row, examples.runs[run].source
    steps = [
        np.concatenate([own.node_prompts[step], own.node_intents[step], own.node_numbers[step, :1]])
        for own, step, _, _ in found.values()
    ]
    rows = np.array([row for _, _, row, _ in found.values()])
    tasks = examples.pair_task[examples.row_start[rows] + rng.integers(examples.row_size[rows])]
    sizes = Counter(source for *_, source in found.values())
    odds = np.array([sizes[source] ** -0.5 for *_, source in found.values()])
    return np.array(steps), tasks, odds / odds.sum()
