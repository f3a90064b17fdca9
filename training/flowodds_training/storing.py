"""Write a trained model as a model folder, and read one back into torch."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file, save

from flowodds.errors import InputError, ModelError
from flowodds.features import Featurizer
from flowodds.inference.device import Device
from flowodds.inference.folder import (
    MANIFEST,
    MODEL_CARD,
    load_featurizer,
    read_manifest,
    save_featurizer,
    write_manifest,
)
from flowodds.inference.memory import Memory
from flowodds.learning.folder import open_folder
from flowodds.storage.atomic import replacing_folder
from flowodds_training.exporting import export_graphs
from flowodds_training.liveness import require_live_views
from flowodds_training.model import Model
from flowodds_training.network import Ensemble, Sizes
from flowodds_training.recipe import Recipe

WEIGHTS = "weights.safetensors"


def require_replaceable(folder: Path) -> None:
    """Only an empty folder or an earlier model may be written over. Check before training, too."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    try:
        own = {*read_manifest(folder)["sha256"], MANIFEST, MODEL_CARD}
    except ModelError:
        own = set()
    if not own or any(f.is_file() and f.relative_to(folder).as_posix() not in own for f in folder.rglob("*")):
        raise InputError(f"{folder} holds files that are not an intact model's; choose a new folder")


def save_model(
    model: Model, featurizer: Featurizer, folder: Path, card: str, *, excused: Collection[str] = ()
) -> float:
    """Export, check, and only then replace `folder`. Returns how far ONNX is from torch.

    `excused` names views that may have no effect, because they had none in a model that the user brought.
    """
    require_replaceable(folder)
    require_live_views(model.network, featurizer, excused)
    network = model.network
    with replacing_folder(folder) as staged:
        gap = export_graphs(network, featurizer, staged)
        save_featurizer(featurizer, staged)
        model.memory.save(staged)
        (staged / WEIGHTS).write_bytes(
            save({name: t.half().contiguous() for name, t in network.state_dict().items()})
        )
        (staged / MODEL_CARD).write_text(card, "utf-8")
        details = {
            "features": featurizer.version,
            "recipe": asdict(network.recipe),
            "sizes": network.sizes._asdict(),
        }
        write_manifest(staged, embedding_size=network.embedding_size, **details)
    return gap


def load_model(folder: Path) -> tuple[Model, Featurizer]:
    if (inner := open_folder(folder)[0]) != folder:
        raise ModelError(
            f"{folder} is an adapted scorer, whose corrections would be lost; its model is {inner}"
        )
    manifest = read_manifest(folder)
    if WEIGHTS not in manifest["sha256"]:
        raise ModelError(f"{folder} has no {WEIGHTS}, so it can score but not be trained or exported")
    network = Ensemble(Sizes(**manifest["sizes"]), Recipe.stored(manifest["recipe"]))
    try:
        network.load_state_dict(load_file(folder / WEIGHTS))
    except RuntimeError as error:
        raise ModelError(f"{folder / WEIGHTS}: the weights do not fit the recipe in {MANIFEST}") from error
    return Model(network.eval(), Memory.load(folder)), load_featurizer(folder, Device("auto", None))
