"""Train one member on measured outcomes."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flowodds_training.batches import Batch, draw_batches
from flowodds_training.checkpoints import Checkpoints, optimizer_tensors, restore_optimizer
from flowodds_training.examples import Examples, Mask
from flowodds_training.network import Ensemble, Member
from flowodds_training.recipe import Recipe
from flowodds_training.targets import Targets

_FACT_DECAY = 1e-3
_NOT_FOR_MEMBERS = ("ngram_ids", "ngram_weights", "node_intents", "node_shares", "context", "design")


class Objective:
    """The loss on one part of the examples. Offsets and merits come from all of them."""

    def __init__(
        self, examples: Examples, targets: Targets, part: Mask, recipe: Recipe, network: Ensemble
    ) -> None:
        self.examples, self.recipe, self.device = examples.subset(part), recipe, network.task_level.device
        offsets = targets.offsets[part] if recipe.offsets else np.zeros(len(self.examples))
        self.offsets = self._tensor(offsets)
        self.merits = self._tensor(targets.merits)
        fractional = bool((examples.pair_label % 1).any())
        self.squared = fractional and recipe.fractional_loss == "squared"
        self.labels = self._tensor(self.examples.pair_label)
        self.task_features = self._tensor(examples.task_features)
        self.gates = network.gates(self.task_features)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def __call__(self, member: Member, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and the accuracy at a threshold of one half."""
        examples = self.examples
        workflows, workflow_places = np.unique(examples.row_workflow[batch.rows], return_inverse=True)
        tasks, task_places = np.unique(examples.pair_task[batch.pairs], return_inverse=True)
        workflow_states = member.encode_workflows(examples.inputs(workflows, self.device, _NOT_FOR_MEMBERS))[
            workflow_places
        ]
        task_states = member.encode_tasks(self.task_features[tasks], self.gates[tasks])
        own = member.logits(workflow_states[:, None], task_states[task_places.reshape(batch.pairs.shape)])
        logits, labels = own + self.offsets[batch.pairs], self.labels[batch.pairs]
        shares = self._tensor(batch.present / batch.present.sum(axis=1, keepdims=True))

        mean_odds = (logits.sigmoid() * shares).sum(1).clamp(1e-6, 1 - 1e-6)
        if self.squared:
            errors, by_benchmark = (logits.sigmoid() - labels).square(), (mean_odds - labels[:, 0]).square()
        else:
            errors = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
            by_benchmark = functional.binary_cross_entropy(mean_odds, labels[:, 0], reduction="none")
        by_task = (errors * shares).sum(1)
        loss = torch.where(self._tensor(examples.row_whole[batch.rows]) > 0, by_benchmark, by_task).mean()
        if self.recipe.ranking_weight:
            loss = loss + self.recipe.ranking_weight * self._ranking_loss((own * shares).sum(1), batch)
        return loss, (((logits > 0) == (labels >= 0.5)) * shares).sum(1).mean()

    def _ranking_loss(self, scores: Tensor, batch: Batch) -> Tensor:
        """The squared error against each row's merit, less its heat's mean error: only differences count."""
        heats, errors = self.examples.row_heat[batch.rows], scores - self.merits[batch.rows]
        rivals = self._tensor(heats[:, None] == heats)
        return (errors - rivals @ errors / rivals.sum(1)).square().mean() / 2


def train_member(
    member: Member,
    training: Objective,
    validation: Objective | None,
    seed: list[int],
    checkpoints: Checkpoints,
    name: str,
    report: Callable[[int, float], None],
) -> None:
    """Leave `member` with its best epoch's weights. `report` gets each epoch and its validation loss."""
    recipe = training.recipe
    averaged = copy.deepcopy(member).eval()
    optimizer = _optimizer(member, recipe)
    best = copy.deepcopy(member.state_dict())
    progress = {"epoch": 0, "steps": 0, "best_epoch": 0, "best_loss": math.inf}
    if saved := checkpoints.load(name):
        tensors, progress = saved
        member.load_state_dict(tensors["current"])
        averaged.load_state_dict(tensors["averaged"])
        restore_optimizer(optimizer, tensors["optimizer"])
        best = tensors["best"]
    epoch = int(progress["epoch"])
    while epoch < recipe.epochs and not 0 < recipe.patience <= epoch - progress["best_epoch"]:
        random = seed_epoch([*seed, epoch])
        member.train()
        for batch in draw_batches(training.examples, recipe, random):
            optimizer.zero_grad()
            training(member, batch)[0].backward()
            optimizer.step()
            progress["steps"] += 1
            _average(averaged, member, min(recipe.averaging, progress["steps"] / (progress["steps"] + 9)))
        progress["epoch"] = epoch = epoch + 1
        loss = -epoch if validation is None or recipe.keep_best == "last" else _validate(averaged, validation)
        if loss < progress["best_loss"]:
            progress.update(best_epoch=epoch, best_loss=loss)
            best = copy.deepcopy(averaged.state_dict())
        groups = {"current": member.state_dict(), "averaged": averaged.state_dict(), "best": best}
        checkpoints.save(name, {**groups, "optimizer": optimizer_tensors(optimizer)}, progress)
        report(epoch, loss)
    member.load_state_dict(best)
    member.eval()


def _optimizer(member: Member, recipe: Recipe) -> torch.optim.Optimizer:
    """Adam's own decay is a gradient, which it scales up to a full step wherever no other gradient is.

    That erases any view that has not yet proved useful, and a view once erased gets no gradient again. It
    suits the fact table alone, where a rare fact should fade.
    """
    named = dict(member.named_parameters())
    if not recipe.decoupled_decay:
        return torch.optim.Adam(
            named.values(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
    facts = [named.pop("fact_table")] if recipe.facts else []
    fact_decay = _FACT_DECAY if recipe.weight_decay else 0.0
    groups: list[dict[str, Any]] = [
        {"params": list(named.values()), "weight_decay": recipe.weight_decay, "decoupled_weight_decay": True},
        {"params": facts, "weight_decay": fact_decay},
    ]
    return torch.optim.Adam(groups, recipe.learning_rate, fused=True)


def seed_epoch(seed: list[int]) -> np.random.Generator:
    """Randomness depends only on where training stands, so a resumed run repeats an uninterrupted one."""
    random = np.random.default_rng(seed)
    torch.manual_seed(int(random.integers(2**62)))
    return random


@torch.no_grad()
def _average(averaged: Member, member: Member, keep: float) -> None:
    torch._foreach_lerp_(list(averaged.parameters()), list(member.parameters()), 1 - keep)


@torch.no_grad()
def _validate(member: Member, objective: Objective) -> float:
    batches = draw_batches(objective.examples, objective.recipe, np.random.default_rng(0))
    results = np.array([[float(value) for value in objective(member, batch)] for batch in batches])
    loss, accuracy = np.average(results, axis=0, weights=[len(batch.rows) for batch in batches])
    return float(1 - accuracy if objective.recipe.keep_best == "accuracy" else loss)
