"""The whole model: its members, a linear model over facts and n-grams, and the general level."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from flowodds.features.design import Design
from flowodds.features.facts import WORKFLOW_NUMBERS
from flowodds.features.hashing import CONTEXT_SIZE, DIALECTS, FACT_BUCKETS, NGRAM_BUCKETS
from flowodds.features.tasks import TASK_NUMBERS
from flowodds.features.wording import STYLE_NUMBERS
from flowodds_training.network.member import Inputs, Member, bag
from flowodds_training.network.screen import Screen
from flowodds_training.recipe import Recipe

AFLOW, GRAPH = DIALECTS.index("aflow"), DIALECTS.index("graph")
_USUAL_LLM_SLOPE = 1.5  # until training compares LLMs: an abler one is better even if the data has only one
_AFLOW_GAIN = 2  # its weights are shrunk so hard that the members would otherwise drown it
_TRAITS = {"design": len(Design._fields), "style": STYLE_NUMBERS}


class Sizes(NamedTuple):
    text: int
    code: int
    families: int  # of tasks


class LinearModel(nn.Module):
    """Weights for facts and numbers in each of `columns`, and for n-grams and some traits in the first."""

    fact_weights: Tensor
    ngram_weights: Tensor
    number_weights: Tensor
    design_weights: Tensor

    def __init__(self, columns: int, traits: str = "design") -> None:
        super().__init__()
        self.traits = traits
        self.register_buffer("fact_weights", torch.zeros(FACT_BUCKETS, columns))
        self.register_buffer("ngram_weights", torch.zeros(NGRAM_BUCKETS, 1))
        self.register_buffer("number_weights", torch.zeros(WORKFLOW_NUMBERS, columns))
        self.register_buffer("design_weights", torch.zeros(_TRAITS[traits], 1))

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """The first column, and the others."""
        columns = bag(self.fact_weights, inputs["fact_ids"], inputs["fact_weights"])
        columns = columns + inputs["numbers"] @ self.number_weights
        wording = bag(self.ngram_weights, inputs["ngram_ids"], inputs["ngram_weights"])
        return columns[:, :1] + wording + inputs[self.traits] @ self.design_weights, columns[:, 1:]


class Ensemble(nn.Module):
    """logit = (1 - share) * mean of members + share * linear model + level - screen.

    The linear model and the level have one shared column of weights and one per task family, which a
    task's `gates` mix. They are buffers, because they are solved for and not trained by gradient.
    AFlow workflows have a linear model of their own: their runs are too few and too noisy to share one,
    or to tell task families apart. So have plain graphs, which differ mostly in their prompts' wording.
    """

    family_weights: Tensor
    context_level: Tensor
    task_level: Tensor
    llm_slope: Tensor

    def __init__(self, sizes: Sizes, recipe: Recipe) -> None:
        super().__init__()
        self.sizes, self.recipe = sizes, recipe
        self.members = nn.ModuleList(Member(*sizes, recipe) for _ in range(recipe.members))
        self.embedding_size = recipe.members * recipe.width
        task_size, columns = sizes.text + TASK_NUMBERS, 1 + sizes.families
        self.linear, self.aflow_linear = LinearModel(columns), LinearModel(1)
        shapes = {
            "family_weights": (task_size + 1, sizes.families),
            "context_level": (CONTEXT_SIZE, columns),
            "task_level": (task_size + columns,),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        self.graph_linear = LinearModel(1, "style") if recipe.features > 1 else None
        self.screen = Screen(sizes.text) if recipe.screen else None
        slope = _USUAL_LLM_SLOPE if recipe.features > 1 and recipe.offsets else 0.0
        self.register_buffer("llm_slope", torch.full((1,), slope), persistent=recipe.features > 1)

    def member(self, index: int) -> Member:
        member = self.members[index]
        assert isinstance(member, Member)
        return member

    def gates(self, features: Tensor) -> Tensor:
        shares = (features @ self.family_weights[:-1] + self.family_weights[-1]).softmax(-1)
        return torch.cat([torch.ones_like(shares[:, :1]), shares], -1)

    def encode_workflows(self, inputs: Inputs) -> Tensor:
        columns = inputs["context"] @ self.context_level
        if self.recipe.linear_share:
            columns = columns + self.recipe.linear_share * self._linear_columns(inputs)
        parts = [self.member(index).encode_workflows(inputs) for index in range(len(self.members))]
        parts += [columns[:, :1] + self.llm_slope * inputs["ability"][:, None], columns[:, 1:]]
        if self.screen is not None:
            steps = inputs["node_prompts"], inputs["node_intents"], inputs["node_numbers"][..., :1]
            parts.append(self.screen.encode_workflows(*steps, inputs["node_shares"]))
        return torch.cat(parts, -1)

    def _linear_columns(self, inputs: Inputs) -> Tensor:
        has_own = inputs["context"][:, AFLOW : AFLOW + 1]
        own = self.aflow_linear(inputs)[0] * (_AFLOW_GAIN * has_own)
        if self.graph_linear is not None:
            is_graph = inputs["context"][:, GRAPH : GRAPH + 1]
            own, has_own = own + self.graph_linear(inputs)[0] * is_graph, has_own + is_graph
        shared = torch.cat(self.linear(inputs), -1) * (1 - has_own)
        return torch.cat([shared[:, :1] + own, shared[:, 1:]], -1)

    def encode_tasks(self, features: Tensor, offsets: Tensor) -> Tensor:
        gates = self.gates(features)
        level = torch.cat([features, gates], -1) @ self.task_level[:, None] + offsets[:, None]
        members = [self.member(index).encode_tasks(features, gates) for index in range(len(self.members))]
        if self.screen is None:
            return torch.cat([*members, gates, level], -1)
        misses, beyond = self.screen.encode_tasks(features)
        return torch.cat([*members, gates, misses, level + beyond], -1)

    def logits(self, workflows: Tensor, tasks: Tensor) -> tuple[Tensor, Tensor]:
        """The model's logits, and each member's along a last axis. The two states broadcast."""
        width, end = self.recipe.width, self.embedding_size
        members = torch.stack(
            [
                self.member(index).logits(
                    workflows[..., start : start + width], tasks[..., start : start + width]
                )
                for index, start in enumerate(range(0, end, width))
            ],
            -1,
        )
        rest = (workflows[..., end:] * tasks[..., end:-1]).sum(-1) + tasks[..., -1]
        return (1 - self.recipe.linear_share) * members.mean(-1) + rest, members
