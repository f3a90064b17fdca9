"""Train a whole model, from scratch or on top of an earlier one."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from flowodds.errors import DeviceError, InputError
from flowodds_training import linear
from flowodds_training.checkpoints import Checkpoints
from flowodds_training.examples import SPLITS, Examples, Indices, Mask
from flowodds_training.level import fit_level
from flowodds_training.model import Model
from flowodds_training.network import Ensemble, Sizes
from flowodds_training.pretraining import pretrain
from flowodds_training.recipe import Recipe
from flowodds_training.remembering import empty_memory, measure_noise, remember
from flowodds_training.screening import fit_kinds, fit_screen
from flowodds_training.supervised import Objective, seed_epoch, train_member
from flowodds_training.targets import Targets, find_targets

_VALIDATION_SHARE = 0.1
_FAMILIES_TO_SPLIT_BY = 10
_ROWS_TO_SPLIT_BY = 40
_LEVEL_ROWS, _LEVEL_OUTCOMES, _WHOLE_SCORE_WORTH = 24, 3000, 100


def choose_device(name: str = "auto") -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise DeviceError("device 'cuda' cannot be used: torch sees no GPU; install a CUDA build of torch")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def fit(
    examples: Examples,
    recipe: Recipe,
    *,
    start: Model | None = None,
    encoder: Mapping[str, torch.Tensor] | None = None,
    unlabelled: Examples | None = None,
    device: torch.device | None = None,
    checkpoint_folder: Path | None = None,
) -> Model:
    """Train on `examples`.

    Args:
        start: a model to fine-tune; it is left unchanged.
        encoder: pretrained weights, which take the place of the recipe's own pretraining.
        unlabelled: whose workflows to pretrain on, if more than those of `examples`.
    """
    device = device or choose_device()
    # The runtime scores a certain error as 0 by rule, so the network need not learn to.
    examples = examples.subset(~examples.broken[examples.pair_workflow])
    if len(examples.rows) < 2:
        raise InputError("training needs outcomes for at least two workflows without errors")
    given = {**(encoder or {}), **(start.network.state_dict() if start else {})}
    checkpoints = Checkpoints(checkpoint_folder, _fingerprint(examples, recipe, given))
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        if start is None:
            model = _new_model(examples, recipe, device)
            if encoder is None and recipe.pretrain_epochs:
                workflows = workflows_to_pretrain_on(
                    examples if unlabelled is None else unlabelled, recipe.seed
                )
                encoder = pretrain(
                    [examples.features[i] for i in workflows], recipe, device, checkpoints
                ).state_dict()
            for index in range(recipe.members if encoder else 0):
                # An encoder of an earlier release lacks the newer views, which then start afresh.
                model.network.member(index).encoder.load_state_dict(encoder or {}, strict=False)
        else:
            model = Model(copy.deepcopy(start.network).to(device), start.memory)
        targets = find_targets(examples)
        validations = _train_members(model, examples, targets, recipe, checkpoints)
        if model.network.screen is not None:
            fit_screen(model.network.screen, examples, recipe)

    if recipe.linear_share:
        linear.fit_linear_models(model.network, examples, targets.merits)
    _round_to_stored_precision(model.network)
    _calibrate(model, examples, validations, recipe, is_new=start is None)
    return model


def _calibrate(
    model: Model, examples: Examples, validations: list[Mask], recipe: Recipe, *, is_new: bool
) -> None:
    """Set the level of the trained model, and fill its memory."""
    kept = _enough_of_each_heat(examples)
    sample = examples.subset(kept)
    logits, member_logits = model.logits(sample, sample.pair_workflow, sample.pair_task)
    offsets = fit_level(model, sample, logits) if recipe.offsets else np.zeros(len(examples.tasks))
    _round_to_stored_precision(model.network)
    parts = [part[kept] for part in validations]
    held_out = [(sample.subset(part), member_logits[part, i]) for i, part in enumerate(parts)]
    memory = measure_noise(remember(model.memory, sample, offsets), held_out)
    if is_new and recipe.screen and (layers := fit_kinds(sample, recipe.seed)):
        # Clusters then stand only for the tasks of later fine-tuning.
        memory = replace(
            memory, task_prototypes=memory.task_prototypes[:0], kind_hidden=layers[0], kind_output=layers[1]
        )
    model.memory = replace(memory, llm_slope=model.network.llm_slope.cpu().numpy())


def _enough_of_each_heat(examples: Examples) -> Mask:
    """The level needs a sample of each heat's rows, and scoring them all would take most of the time."""
    outcomes = np.where(examples.row_whole, _WHOLE_SCORE_WORTH, examples.row_size)
    random = np.random.default_rng(0)
    kept = np.zeros(len(examples.row_run), bool)
    for _, rows in examples.rows_by_heat():
        rows = random.permutation(rows)
        kept[rows[: max(_LEVEL_ROWS, np.searchsorted(outcomes[rows].cumsum(), _LEVEL_OUTCOMES))]] = True
    return kept[examples.pair_row]


def workflows_to_pretrain_on(examples: Examples, seed: int) -> Indices:
    """A sample by the rows' weights, so that the largest source does not fill every batch."""
    rows = examples.rows
    drawn = np.random.default_rng(seed).random(len(rows)) < examples.row_weights[rows]
    return np.unique(examples.row_workflow[rows[drawn]])


def _new_model(examples: Examples, recipe: Recipe, device: torch.device) -> Model:
    families = linear.task_families(examples)
    first = examples.features[0]
    seed_epoch([recipe.seed])
    count = int(families.max()) + 1 if recipe.linear_share or recipe.offsets or recipe.facts else 1
    network = Ensemble(Sizes(len(first.prompts), len(first.code), count), recipe).to(device)
    linear.fit_gates(network, examples, families)
    return Model(network, empty_memory(examples))


def _train_members(
    model: Model, examples: Examples, targets: Targets, recipe: Recipe, checkpoints: Checkpoints
) -> list[Mask]:
    # A row alone in its heat is explained by its offset, and has nothing to teach.
    rivalled = (np.bincount(examples.row_heat[examples.rows]) > 1)[examples.row_heat[examples.pair_row]]
    useful = rivalled if recipe.offsets and rivalled.any() else np.ones(len(examples), bool)
    validations = [useful.copy() for _ in range(recipe.members)]
    for index, part in enumerate(validations):
        part[useful] = _validation_part(examples.subset(useful), recipe.seed, index)
    with tqdm(
        total=recipe.members * recipe.epochs, desc="Training", unit="epoch", disable=None, leave=False
    ) as bar:
        for index, part in enumerate(validations):

            def report(epoch: int, loss: float, done: int = index * recipe.epochs) -> None:
                bar.set_postfix_str(f"validation {loss:.4f}", refresh=False)
                bar.update(done + epoch - bar.n)

            training = Objective(examples, targets, useful & ~part, recipe, model.network)
            validation = Objective(examples, targets, part, recipe, model.network) if part.any() else None
            member, seed = model.network.member(index), [recipe.seed, index]
            train_member(member, training, validation, seed, checkpoints, f"member-{index}", report)
    return validations


def _validation_part(examples: Examples, seed: int, member: int) -> Mask:
    """The data's own validation split, or else a tenth of its families or rows: another one per member."""
    marked = examples.pair_split == SPLITS.index("val")
    if marked.any() and not marked.all():
        return marked
    families = np.unique([run.family for run in examples.runs], return_inverse=True)[1][examples.pair_run]
    for keys, needed in ((families, _FAMILIES_TO_SPLIT_BY), (examples.pair_row, _ROWS_TO_SPLIT_BY)):
        distinct = np.random.default_rng(seed).permutation(np.unique(keys))
        if len(distinct) >= needed:
            parts = np.array_split(distinct, round(1 / _VALIDATION_SHARE))
            return np.isin(keys, parts[member % len(parts)])
    return np.zeros(len(examples), bool)


def _round_to_stored_precision(network: Ensemble) -> None:
    """Weights are stored as float16. Rounding now makes the evaluated model the stored one."""
    network.load_state_dict({name: tensor.half().float() for name, tensor in network.state_dict().items()})


def _fingerprint(examples: Examples, recipe: Recipe, weights: Mapping[str, torch.Tensor]) -> str:
    keys = [workflow.key for workflow in examples.workflows]
    hasher = hashlib.sha256(repr((recipe, keys, [features.llms for features in examples.features])).encode())
    arrays: list[np.ndarray] = [
        examples.pair_workflow,
        examples.pair_run,
        examples.pair_task,
        examples.pair_label,
    ]
    arrays += [examples.task_features, *(features.context for features in examples.features)]
    for array in [*arrays, *(tensor.cpu().numpy() for tensor in weights.values())]:
        hasher.update(array.tobytes())
    return hasher.hexdigest()
