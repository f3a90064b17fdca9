"""Label-free pretraining of the workflow encoder, with reconstruction and contrastive losses."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import combinations
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from flowodds.errors import InputError, ModelError
from flowodds.features import WorkflowFeatures, collate
from flowodds.storage.atomic import replacing_file
from flowodds.storage.versions import ENCODER
from flowodds_training.checkpoints import Checkpoints, optimizer_tensors, restore_optimizer
from flowodds_training.network import WorkflowEncoder
from flowodds_training.network.member import VIEW_INPUTS, Inputs, mlp, unit
from flowodds_training.recipe import Recipe
from flowodds_training.supervised import seed_epoch

_BATCH = 32
_UNUSED = ("ngram_ids", "ngram_weights", "fact_ids", "fact_weights", "node_intents")
_TEMPERATURE = 0.1
_SHAPING_SETTINGS = (
    *("text_model", "code_model", "static_dimension", "views", "node_views", "backbone", "width", "heads"),
    *("graph_layers", "mlp_layers", "project_views", "facts"),
)


class Pretrainer(nn.Module):
    def __init__(self, text_size: int, code_size: int, recipe: Recipe) -> None:
        super().__init__()
        if not recipe.project_views:
            raise InputError("pretraining needs project_views=true; otherwise set pretrain_epochs=0")
        self.encoder = WorkflowEncoder(text_size, code_size, recipe)
        self.width = recipe.width
        targets = {"graph": recipe.width, "code": code_size, "prompt": text_size, "final": text_size}
        self.decoders = nn.ModuleDict(
            {name: mlp(recipe.width, targets[name], recipe) for name in recipe.views}
        )

    def forward(self, inputs: Inputs) -> Tensor:
        views = {name: view[:, : self.width] for name, view in self.encoder(inputs).items()}
        losses = []
        for name, view in views.items():
            target = view.detach() if name == "graph" else inputs[VIEW_INPUTS[name]]
            losses.append((self.decoders[name](view) - target).square().sum(-1).mean())
        pairs = list(combinations(views.values(), 2))
        return torch.stack(losses + [contrastive_loss(*pair) / len(pairs) for pair in pairs]).sum()


def contrastive_loss(first: Tensor, second: Tensor) -> Tensor:
    """InfoNCE in both directions: row i of one view should pick out row i of the other."""
    similarity = unit(first) @ unit(second).T / _TEMPERATURE
    matches = torch.arange(len(first), device=first.device)
    return (
        functional.cross_entropy(similarity, matches) + functional.cross_entropy(similarity.T, matches)
    ) / 2


def pretrain(
    features: Sequence[WorkflowFeatures], recipe: Recipe, device: torch.device, checkpoints: Checkpoints
) -> WorkflowEncoder:
    # Copies of a workflow in one batch would be each other's negatives.
    distinct = list({(f.code.tobytes(), f.prompts.tobytes()): f for f in features}.values())
    seed_epoch([recipe.seed])
    model = Pretrainer(len(distinct[0].prompts), len(distinct[0].code), recipe).to(device)
    optimizer = torch.optim.Adam(model.parameters(), recipe.learning_rate, fused=True)
    done = 0
    if saved := checkpoints.load("pretraining"):
        model.load_state_dict(saved[0]["current"])
        restore_optimizer(optimizer, saved[0]["optimizer"])
        done = saved[1]["epoch"]
    for epoch in tqdm(range(done, recipe.pretrain_epochs), "Pretraining", disable=None, leave=False):
        order = seed_epoch([recipe.seed, epoch]).permutation(len(distinct))
        for start in range(0, len(order), _BATCH):
            arrays = collate([distinct[index] for index in order[start : start + _BATCH]], _UNUSED)
            optimizer.zero_grad()
            model({name: torch.from_numpy(array).to(device) for name, array in arrays.items()}).backward()
            optimizer.step()
        groups = {"current": model.state_dict(), "optimizer": optimizer_tensors(optimizer)}
        checkpoints.save("pretraining", groups, {"epoch": epoch + 1})
    return model.encoder


def save_encoder(encoder: WorkflowEncoder, file: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in encoder.state_dict().items()}
    details = {
        "format": ENCODER.name,
        "version": str(ENCODER.version),
        "recipe": json.dumps(asdict(encoder.recipe)),
    }
    with replacing_file(file) as partial:
        save_file(tensors, partial, details)


def load_encoder_weights(file: Path, recipe: Recipe) -> dict[str, Tensor]:
    try:
        with safe_open(file, "pt") as stored:
            details = stored.metadata() or {}
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{file} is not a pretrained encoder: {error}") from None
    if (details.get("format"), details.get("version")) != (ENCODER.name, str(ENCODER.version)):
        raise ModelError(f"{file} is not a pretrained encoder of format version {ENCODER.version}")
    made_with = Recipe.stored(json.loads(details["recipe"]))
    if made_with.features == 1:  # it predates the final view
        recipe = replace(recipe, views=tuple(view for view in recipe.views if view != "final"))
    for name in _SHAPING_SETTINGS:
        if getattr(made_with, name) != getattr(recipe, name):
            raise ModelError(
                f"{file} was pretrained with {name}={getattr(made_with, name)!r}, "
                f"but this recipe has {getattr(recipe, name)!r}"
            )
    return tensors
