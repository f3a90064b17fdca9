"""The model folder: a manifest, and the files whose checksums it lists."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import flowodds_models
from flowodds.errors import ModelError
from flowodds.features import FEATURIZERS, Featurizer
from flowodds.features.text import TextEncoder, TokenTable
from flowodds.inference.device import Device
from flowodds.inference.transformer import TransformerEncoder
from flowodds.storage.versions import MODEL

MANIFEST = "manifest.json"
MODEL_CARD = "MODEL_CARD.md"
GRAPHS = ("workflow.onnx", "task.onnx", "head.onnx")


def locate(path: str | os.PathLike[str] | None) -> Path:
    return Path(flowodds_models.__file__).parent / "standard" if path is None else Path(path)


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_manifest(folder: Path, **details: Any) -> None:
    """The card is left out of the checksums, so that its owner can add to it."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.name not in (MANIFEST, MODEL_CARD)
    ]
    checksums = {file.relative_to(folder).as_posix(): checksum(file) for file in files}
    manifest = {**MODEL.header(), **details, "sha256": checksums}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest, after checking every file against it."""
    file = folder / MANIFEST
    if not file.is_file():
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise ModelError(f"{folder} is not a model folder: {cause}")
    try:
        manifest = json.loads(file.read_bytes())
    except ValueError as error:
        raise ModelError(f"{file} is damaged: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != MODEL.name:
        raise ModelError(f"{file} is not the manifest of a flowodds model")
    if not MODEL.reads(manifest.get("version")):
        raise ModelError(
            f"{file} has format version {manifest.get('version')!r}, "
            f"and this release reads up to version {MODEL.version}: upgrade flowodds"
        )
    if _feature_version(manifest) not in tuple(FEATURIZERS):
        raise ModelError(f"{file} needs version {manifest['features']!r} of the features: upgrade flowodds")
    if type(manifest.get("embedding_size")) is not int:
        raise ModelError(f"{file} is damaged: it has no embedding_size")
    checksums = manifest.get("sha256")
    if not isinstance(checksums, dict) or not checksums.keys() >= {
        *GRAPHS,
        "memory.npz",
        "text/tokenizer.json",
    }:
        raise ModelError(f"{file} is damaged: its list of checksums is incomplete")
    if (folder / "code").is_dir() and "code/tokenizer.json" not in checksums:
        raise ModelError(f"{folder / 'code'} is not part of this model: remove it")
    for name, expected in checksums.items():
        if not (folder / name).is_file():
            raise ModelError(f"{folder / name} is missing: copy or install the model again")
        if checksum(folder / name) != expected:
            raise ModelError(f"{folder / name} is damaged (wrong checksum): copy or install the model again")
    return manifest


def load_featurizer(folder: Path, device: Device) -> Featurizer:
    """Code is read by the text encoder, unless the folder has one for code."""
    text = load_encoder(folder / "text", device)
    code = load_encoder(folder / "code", device) if (folder / "code").is_dir() else text
    return FEATURIZERS[_feature_version(json.loads((folder / MANIFEST).read_bytes()))](text, code)


def _feature_version(manifest: dict[str, Any]) -> Any:
    return manifest.get("features", 1)  # version 1 of the folder does not say


def save_featurizer(featurizer: Featurizer, folder: Path) -> None:
    (folder / "text").mkdir()
    featurizer.text.save(folder / "text")
    if featurizer.code is not featurizer.text:
        (folder / "code").mkdir()
        featurizer.code.save(folder / "code")


def load_encoder(folder: Path, device: Device) -> TextEncoder:
    if (folder / TokenTable.TABLE_FILE).is_file():
        return TokenTable.load(folder)
    return TransformerEncoder(folder, device)
