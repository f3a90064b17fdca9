"""One multi-view predictor: a workflow encoder, a task encoder and a head."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from flowodds.features.facts import NODE_NUMBERS, WORKFLOW_NUMBERS
from flowodds.features.hashing import FACT_BUCKETS
from flowodds.features.tasks import TASK_NUMBERS
from flowodds.features.wording import STYLE_NUMBERS
from flowodds_training.network.backbones import GraphStack
from flowodds_training.recipe import Recipe

Inputs = Mapping[str, Tensor]
VIEW_INPUTS = {"code": "code", "prompt": "prompts", "final": "final_prompt"}
_FACT_WIDTH = 16
_TEXT_GAIN = 3.0
_VIEW_DROPOUT = 0.5
_VIEW_SCORER_WIDTH = 64


def mlp(inputs: int, outputs: int, recipe: Recipe) -> nn.Sequential:
    sizes = [inputs, *[recipe.width] * (recipe.mlp_layers - 1), outputs]
    layers: list[nn.Module] = []
    for before, after in pairwise(sizes):
        layers += [nn.ReLU(), nn.Dropout(recipe.dropout), nn.Linear(before, after)]
    return nn.Sequential(*layers[2:])


def unit(vectors: Tensor) -> Tensor:
    # A clamp, because the ONNX optimiser removes the addition of a tiny constant.
    return vectors / vectors.square().sum(-1, keepdim=True).clamp(min=1e-8).sqrt()


def _text_gain(recipe: Recipe) -> float:
    """A unit vector's entries are so small that the traced numbers beside them would drown them."""
    return _TEXT_GAIN if recipe.features > 1 and recipe.offsets else 1.0


def bag(table: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of table rows, in operators that export without a loop."""
    return (weights[:, None, :] @ functional.embedding(ids, table))[:, 0]


class CrossView(nn.Module):
    """Within each node: self-attention across its views, then a learned weighted sum of them."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        width, self.heads = recipe.width, recipe.heads
        self.project, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)
        hidden = min(width, _VIEW_SCORER_WIDTH)
        self.score = nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, 1))

    def forward(self, views: Tensor) -> Tensor:
        """[nodes, views, width] to [nodes, width]."""
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in self.project(views).chunk(3, -1)
        )
        attention = (query @ key.transpose(-1, -2) / math.sqrt(query.shape[-1])).softmax(-1)
        views = self.norm(views + self.output((attention @ value).transpose(1, 2).flatten(2)))
        return (self.score(views).softmax(1) * views).sum(1)


class GraphView(nn.Module):
    def __init__(self, text_size: int, code_size: int, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        numbers = NODE_NUMBERS if recipe.facts else 0
        if "prompts" in recipe.node_views:
            self.prose = GraphStack(text_size + numbers, recipe)
        if set(recipe.node_views) - {"prompts"}:
            self.code = GraphStack(code_size + numbers, recipe)  # shared by operators and calls
        if len(recipe.node_views) > 1:
            self.cross_view = CrossView(recipe)

    def forward(self, inputs: Inputs) -> Tensor:
        """The mean over nodes and, with traced facts, the mean over the nodes that give the answer."""
        mask, numbers = inputs["node_mask"], inputs["node_numbers"]
        views = []
        for name in self.recipe.node_views:
            nodes = inputs[f"node_{name}"] * _text_gain(self.recipe)
            nodes = torch.cat([nodes, numbers], -1) if self.recipe.facts else nodes
            views.append((self.prose if name == "prompts" else self.code)(nodes, inputs["adjacency"]))
        nodes = views[0]
        if len(views) > 1:
            nodes = self.cross_view(torch.stack(views, 2).flatten(0, 1)).reshape(nodes.shape)
        weights = [mask, numbers[..., 0]] if self.recipe.facts else [mask]
        return torch.cat([unit((nodes * weight[..., None]).sum(1)) for weight in weights], -1)


class WorkflowEncoder(nn.Module):
    """The views before fusion. This is the part that pretraining trains."""

    def __init__(self, text_size: int, code_size: int, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.sizes: dict[str, int] = {}
        self.views = nn.ModuleDict()
        for name in recipe.views:
            if name == "graph":
                self.views[name] = GraphView(text_size, code_size, recipe)
                self.sizes[name] = recipe.width * (2 if recipe.facts else 1)
            elif name == "final":
                self.views[name] = mlp(text_size + STYLE_NUMBERS, recipe.width, recipe)
                self.sizes[name] = recipe.width
            else:
                size = code_size if name == "code" else text_size
                self.views[name] = mlp(size, recipe.width, recipe) if recipe.project_views else nn.Identity()
                self.sizes[name] = recipe.width if recipe.project_views else size

    def forward(self, inputs: Inputs) -> dict[str, Tensor]:
        return {name: self._encode(name, inputs) for name in self.views}

    def _encode(self, name: str, inputs: Inputs) -> Tensor:
        view = self.views[name]
        if name == "graph":
            return view(inputs)
        text = inputs[VIEW_INPUTS[name]] * _text_gain(self.recipe)
        return unit(view(torch.cat([text, inputs["style"]], -1) if name == "final" else text))


class Member(nn.Module):
    def __init__(self, text_size: int, code_size: int, families: int, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.encoder = WorkflowEncoder(text_size, code_size, recipe)
        fused = sum(self.encoder.sizes.values())
        if recipe.facts:
            # Zeros, so that a fact which training never saw has no effect.
            self.fact_table = nn.Parameter(torch.zeros(FACT_BUCKETS, _FACT_WIDTH))
            self.family_table = nn.Parameter(torch.randn(families, recipe.width) * 0.3)
            fused += _FACT_WIDTH + WORKFLOW_NUMBERS
        single_view = len(recipe.views) == 1 and not recipe.facts and fused == recipe.width
        self.fusion = nn.Identity() if single_view else mlp(fused, recipe.width, recipe)
        self.task_encoder = mlp(text_size + (TASK_NUMBERS if recipe.facts else 0), recipe.width, recipe)
        # The head's first layer is split in two, so that it runs per workflow and per task, not per pair.
        self.from_workflow = nn.Linear(recipe.width, recipe.width)
        self.from_task = nn.Linear(recipe.width, recipe.width, bias=False)
        rest = [nn.Linear(recipe.width, recipe.width) for _ in range(recipe.mlp_layers - 2)]
        self.head = nn.Sequential(
            *(
                part
                for layer in [*rest, nn.Linear(recipe.width, 1)]
                for part in (nn.ReLU(), nn.Dropout(recipe.dropout), layer)
            )
        )

    def encode_workflows(self, inputs: Inputs) -> Tensor:
        parts = list(self.encoder(inputs).values())
        if self.recipe.facts:
            # Wording identifies a run, so in training each view is often hidden whole.
            parts = [0.5 * functional.dropout1d(part, _VIEW_DROPOUT, self.training) for part in parts]
            weights = functional.dropout(inputs["fact_weights"], self.recipe.dropout, self.training)
            parts += [2 * bag(self.fact_table, inputs["fact_ids"], weights), inputs["numbers"] - 1]
        return self.from_workflow(self.fusion(torch.cat(parts, -1)))

    def encode_tasks(self, features: Tensor, gates: Tensor) -> Tensor:
        """`gates` is a 1 followed by the task's share in each family."""
        if not self.recipe.facts:
            return self.from_task(unit(self.task_encoder(features[..., :-TASK_NUMBERS])))
        return self.from_task(unit(self.task_encoder(features))) + 2 * gates[..., 1:] @ self.family_table

    def logits(self, workflows: Tensor, tasks: Tensor) -> Tensor:
        """The two arguments broadcast against each other."""
        # The product lets a task family switch parts of a workflow's state on and off.
        scaled = workflows * (1 + tasks) if self.recipe.facts else workflows
        return self.head(scaled + tasks)[..., 0]
