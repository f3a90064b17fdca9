"""Graph layers over padded adjacency matrices.

Dense layers export to plain matrix products, while the scatter operators behind sparse ones have given
wrong numbers in ONNX. `adjacency[b, i, j]` counts the edges from j to i.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch_geometric.nn.dense import DenseGATConv, DenseGCNConv

from flowodds_training.recipe import Recipe

_ABSENT = -1e9


def with_self_loops(adjacency: Tensor) -> Tensor:
    """Give every node exactly one loop, as torch-geometric's sparse layers do."""
    index = torch.arange(adjacency.shape[1], device=adjacency.device)
    identity = (index[:, None] == index[None, :]).to(adjacency.dtype)
    return adjacency * (1 - identity) + identity


class GCN(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.conv = DenseGCNConv(inputs, width)

    def forward(self, nodes: Tensor, adjacency: Tensor, initial: Tensor) -> Tensor:
        return self.conv(nodes, with_self_loops(adjacency), add_loop=False)


class GAT(nn.Module):
    def __init__(self, inputs: int, width: int, heads: int) -> None:
        super().__init__()
        self.conv = DenseGATConv(inputs, width // heads, heads)

    def forward(self, nodes: Tensor, adjacency: Tensor, initial: Tensor) -> Tensor:
        return self.conv(nodes, with_self_loops(adjacency), add_loop=False)


class GCNII(nn.Module):
    """A GCN with a residual to the first layer's input, and weights that stay close to the identity."""

    ALPHA, THETA = 0.1, 0.5

    def __init__(self, width: int, layer: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width, bias=False)
        self.beta = math.log(self.THETA / layer + 1)

    def forward(self, nodes: Tensor, adjacency: Tensor, initial: Tensor) -> Tensor:
        adjacency = with_self_loops(adjacency)
        scale = adjacency.sum(-1, keepdim=True).pow(-0.5)
        mixed = (1 - self.ALPHA) * scale * (adjacency @ (scale * nodes)) + self.ALPHA * initial
        return (1 - self.beta) * mixed + self.beta * self.linear(mixed)


class GraphTransformer(nn.Module):
    """Attention over each node's producers, with a skip connection."""

    def __init__(self, inputs: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.skip = (nn.Linear(inputs, width) for _ in range(4))

    def forward(self, nodes: Tensor, adjacency: Tensor, initial: Tensor) -> Tensor:
        query, key, value = (
            part(nodes).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        )
        linked = (adjacency > 0).to(nodes.dtype)[:, None]
        scores = query @ key.transpose(-1, -2) / math.sqrt(query.shape[-1]) + (1 - linked) * _ABSENT
        return ((scores.softmax(-1) * linked) @ value).transpose(1, 2).flatten(2) + self.skip(nodes)


class DirGNN(nn.Module):
    """Separate convolutions along and against the edges."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.along, self.against = DenseGCNConv(inputs, width), DenseGCNConv(inputs, width)
        self.root = nn.Linear(inputs, width)

    def forward(self, nodes: Tensor, adjacency: Tensor, initial: Tensor) -> Tensor:
        along = self.along(nodes, adjacency, add_loop=False)
        against = self.against(nodes, adjacency.transpose(1, 2), add_loop=False)
        return (along + against) / 2 + self.root(nodes)


class Edgeless(nn.Linear):
    def forward(self, nodes: Tensor, *_: Tensor) -> Tensor:
        return super().forward(nodes)


class GraphStack(nn.Module):
    def __init__(self, inputs: int, recipe: Recipe) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, recipe.width) if recipe.backbone == "gcn2" else nn.Identity()
        self.layers = nn.ModuleList(
            _layer(recipe, inputs if number == 1 else recipe.width, number)
            for number in range(1, recipe.graph_layers + 1)
        )
        self.between = nn.Sequential(nn.ReLU(), nn.Dropout(recipe.dropout))

    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        initial = nodes = self.project(nodes)
        for number, layer in enumerate(self.layers):
            nodes = layer(self.between(nodes) if number else nodes, adjacency, initial)
        return nodes


def _layer(recipe: Recipe, inputs: int, number: int) -> nn.Module:
    match recipe.backbone:
        case "gcn":
            return GCN(inputs, recipe.width)
        case "gat":
            return GAT(inputs, recipe.width, recipe.heads)
        case "gcn2":
            return GCNII(recipe.width, number)
        case "transformer":
            return GraphTransformer(inputs, recipe.width, recipe.heads)
        case "dirgnn":
            return DirGNN(inputs, recipe.width)
    return Edgeless(inputs, recipe.width)
