"""Check that a network reads every view that it was given. A dead view still trains, exports and scores."""

from __future__ import annotations

from collections.abc import Collection

import torch
from torch import Tensor

from flowodds.errors import ModelError
from flowodds.features import Featurizer
from flowodds.features.tasks import TASK_NUMBERS
from flowodds_training.network import Ensemble
from flowodds_training.network.member import VIEW_INPUTS, unit
from flowodds_training.recipe import Recipe
from flowodds_training.samples import task_inputs, tensors, unseen_cases, workflow_inputs

# In logits. An untrained network's views move them by about 1e-4, and erased ones by 1e-5 or far less.
LEAST_EFFECT = 2e-5
_TASKS = 5


def require_live_views(network: Ensemble, featurizer: Featurizer, excused: Collection[str] = ()) -> None:
    if dead := [name for name in dead_views(network, featurizer) if name not in excused]:
        remedy = "lower weight_decay" if network.recipe.decoupled_decay else "set decoupled_decay=true"
        raise ModelError(
            f"the network was not exported, because it ignores its {', '.join(dead)}: "
            f"{remedy}, lower learning_rate, or leave those views out"
        )


def dead_views(network: Ensemble, featurizer: Featurizer) -> list[str]:
    return [name for name, effect in view_effects(network, featurizer).items() if not effect >= LEAST_EFFECT]


@torch.no_grad()
def view_effects(network: Ensemble, featurizer: Featurizer) -> dict[str, float]:
    """How far the members' mean logit moves, at most, when a view becomes noise or the edges are removed."""
    device, random = network.eval().task_level.device, torch.Generator().manual_seed(0)
    arrays = workflow_inputs(featurizer, [workflow for _, case in unseen_cases() for workflow in case])
    inputs = {
        name: value.to(device) for name, value in tensors(arrays | task_inputs(featurizer, _TASKS)).items()
    }

    def logits(inputs: dict[str, Tensor]) -> Tensor:
        tasks = network.encode_tasks(inputs["features"], inputs["offsets"])
        return network.logits(network.encode_workflows(inputs)[:, None], tasks[None])[1].mean(-1)

    def spoilt(field: str) -> Tensor:
        value = inputs[field]
        if field == "adjacency":
            return torch.zeros_like(value)
        noise = unit(torch.randn(value.shape, generator=random)).to(device)
        return (
            torch.cat([noise[:, :-TASK_NUMBERS], value[:, -TASK_NUMBERS:]], -1)
            if field == "features"
            else noise
        )

    usual = logits(inputs)
    return {
        name: (logits(inputs | {field: spoilt(field)}) - usual).abs().max().item()
        for name, field in _given_views(network.recipe).items()
    }


def _given_views(recipe: Recipe) -> dict[str, str]:
    """Each view's name, and the input that holds it."""
    views = {f"{view} view": VIEW_INPUTS[view] for view in recipe.views if view != "graph"}
    if "graph" in recipe.views:
        views |= {f"node {view}": f"node_{view}" for view in recipe.node_views}
        if recipe.backbone != "mlp":
            views["edges"] = "adjacency"
    return views | {"tasks": "features"}
