"""Every setting that shapes a trained model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from flowodds.errors import InputError

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BACKBONES = ("gcn", "gat", "gcn2", "transformer", "dirgnn", "mlp")
VIEWS = ("graph", "code", "prompt", "final")
NODE_VIEWS = ("prompts", "operators", "calls")
_CHOICES = {
    "backbone": BACKBONES,
    "views": VIEWS,
    "node_views": NODE_VIEWS,
    "keep_best": ("loss", "accuracy", "last"),
    "fractional_loss": ("cross-entropy", "squared"),
    "features": (1, 2),
}
_MAY_BE_ZERO = frozenset(
    {"static_dimension", "dropout", "weight_decay", "pretrain_epochs", "ranking_weight", "linear_share"}
    | {"averaging", "seed", "patience", "screen_steps"}
)
_BEFORE_VERSION_2 = {"features": 1, "screen": False, "decoupled_decay": False}


@dataclass(frozen=True)
class Recipe:
    """The defaults are the shipped model's. Fine-tuning can change the settings from `epochs` on.

    Attributes:
        static_dimension: the size of the distilled token table. 0 keeps the transformer.
        features: their version. 1 reads LLM names as words, and has no LLM table, final view or screen.
        backbone: "mlp" reads no edges.
        project_views: false feeds raw code and prompt embeddings to fusion, as the paper's code does.
        facts: read traced facts and the task family.
        members: networks in the ensemble.
        linear_share: the weight of the linear model.
        offsets: explain runs and tasks by offsets, and set the level and the LLMs' worth afterwards.
        screen: mark down junk, refusals and open problems, learned from constructed examples.
        patience: stop after this many epochs without gain. 0 never stops early.
        keep_best: what picks the epoch: the last, or the loss or accuracy on a validation tenth or on the
            data's own "val" split.
        batch_size, tasks_per_row: workflows in a batch, and tasks for each.
        every_pair: an epoch covers every outcome, and not a sample that weighs large sources down.
        fractional_loss: the loss for data that has labels other than 0 and 1.
        ranking_weight: the weight of the within-run loss.
        decoupled_decay: AdamW's decay. Adam's own erases views that have not yet proved useful.
        averaging: the decay of the moving average of the weights.
    """

    text_model: str = MINILM
    code_model: str | None = None
    trust_remote_code: bool = False
    static_dimension: int = 128
    features: int = 2

    views: tuple[str, ...] = VIEWS
    node_views: tuple[str, ...] = NODE_VIEWS
    backbone: str = "gcn"
    width: int = 32
    heads: int = 2
    graph_layers: int = 2
    mlp_layers: int = 2
    project_views: bool = True
    facts: bool = True
    members: int = 3
    linear_share: float = 0.7
    offsets: bool = True
    screen: bool = True

    pretrain_epochs: int = 2
    epochs: int = 10
    patience: int = 0
    keep_best: str = "last"
    batch_size: int = 96
    tasks_per_row: int = 32
    every_pair: bool = False
    fractional_loss: str = "cross-entropy"
    ranking_weight: float = 1.0
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    decoupled_decay: bool = True
    dropout: float = 0.2
    averaging: float = 0.99
    screen_steps: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in _CHOICES:
                given, allowed = set(value) if isinstance(value, tuple) else {value}, _CHOICES[field.name]
                if not given or not given <= set(allowed):
                    raise InputError(
                        f"{field.name} must be among {', '.join(map(str, allowed))}, not {value!r}"
                    )
            elif type(value) in (int, float) and not (
                value > 0 or (value == 0 and field.name in _MAY_BE_ZERO)
            ):
                raise InputError(f"{field.name} cannot be {value}")
        if self.width % self.heads:
            raise InputError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if max(self.dropout, self.averaging, self.linear_share) >= 1:
            raise InputError("dropout, averaging and linear_share must be below 1")
        if self.features == 1 and (self.screen or "final" in self.views):
            raise InputError(
                "features=1 has no screen and no final view: set screen=false and name the views"
            )

    @classmethod
    def stored(cls, settings: Mapping[str, Any]) -> Recipe:
        """The recipe in a model folder or an encoder file. One of version 1 lacks the newer settings."""
        return cls().changed({**_BEFORE_VERSION_2, **settings})

    def pretraining(self) -> Recipe:
        """This recipe with pretraining on: for the paper's 20 epochs, unless it has its own number."""
        return replace(self, pretrain_epochs=self.pretrain_epochs or 20)

    def changed(self, settings: Mapping[str, Any]) -> Recipe:
        """A copy with these settings, given as values, JSON values or command-line text."""
        known = {field.name: field.default for field in fields(self)}
        changes = {}
        for name, value in settings.items():
            if name not in known:
                raise InputError(f"there is no setting {name!r}; the settings are {', '.join(known)}")
            try:
                changes[name] = _convert(value, known[name])
            except (KeyError, TypeError, ValueError):
                raise InputError(f"{name} takes a value like {known[name]!r}, not {value!r}") from None
        return replace(self, **changes)


def _convert(value: Any, default: Any) -> Any:
    if isinstance(default, tuple):
        return tuple(value.split(",") if isinstance(value, str) else value)
    if isinstance(default, bool):
        return {"true": True, "false": False}[str(value).lower()]
    return value if default is None else type(default)(value)


_PAPER = Recipe(
    code_model="nomic-ai/CodeRankEmbed",
    static_dimension=0,
    features=1,  # it has no level to hold the LLM table, and reads LLM names in its views
    views=("graph", "code", "prompt"),
    width=512,
    heads=8,
    mlp_layers=3,
    facts=False,
    members=1,
    linear_share=0.0,
    offsets=False,
    screen=False,
    pretrain_epochs=0,
    epochs=200,
    patience=0,
    keep_best="accuracy",
    batch_size=512,
    tasks_per_row=1,
    every_pair=True,
    fractional_loss="squared",
    ranking_weight=0.0,
    learning_rate=1e-4,
    weight_decay=5e-4,
    decoupled_decay=False,
    dropout=0.5,
    averaging=0.0,
    seed=1,
)
_SINGLE_GRAPH = replace(_PAPER, code_model=None, views=("graph",), node_views=("prompts",))
PRESETS = {
    "standard": Recipe(),
    "paper": _PAPER,
    "single-graph": _SINGLE_GRAPH,
    "mlp": replace(_SINGLE_GRAPH, views=("prompt",)),
}
