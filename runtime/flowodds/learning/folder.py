"""The folder of an adapted scorer: a manifest, what was learned, and an unchanged copy of the model."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from flowodds.errors import InputError, ModelError
from flowodds.inference.folder import MANIFEST, MODEL_CARD, checksum, read_manifest
from flowodds.learning.adaptation import Adaptation
from flowodds.learning.evidence import Evidence
from flowodds.learning.kernel import Kernel
from flowodds.learning.parts import split_views
from flowodds.learning.posterior import Posterior
from flowodds.storage.atomic import replacing_folder
from flowodds.storage.versions import ADAPTED

MODEL_FOLDER = "model"
_LEARNED = "adaptation.npz"
_MODEL_MANIFEST = f"{MODEL_FOLDER}/{MANIFEST}"


def open_folder(folder: Path) -> tuple[Path, Adaptation | None]:
    """The model folder to run, and the adaptation on top of it. A plain model folder has none."""
    if (manifest := _adapted_manifest(folder)) is None:
        return folder, None
    if not ADAPTED.reads(manifest.get("version")):
        raise ModelError(
            f"{folder / MANIFEST} has format version {manifest.get('version')!r}, "
            f"and this release reads up to version {ADAPTED.version}: upgrade flowodds"
        )
    checksums = manifest.get("sha256")
    expected = {_MODEL_MANIFEST, _LEARNED} if manifest.get("outcomes") else {_MODEL_MANIFEST}
    if not isinstance(checksums, dict) or checksums.keys() != expected:
        raise ModelError(f"{folder / MANIFEST} is damaged: its list of checksums is incomplete")
    for name in sorted(expected):
        if not (folder / name).is_file():
            raise ModelError(f"{folder / name} is missing: copy the folder again")
        if checksum(folder / name) != checksums[name]:
            raise ModelError(f"{folder / name} is damaged (wrong checksum): copy the folder again")
    return folder / MODEL_FOLDER, _read(folder / _LEARNED) if _LEARNED in expected else None


def stored_llms(folder: Path) -> dict[str, Any]:
    """The user's LLM entries that an adapted scorer was saved with. What it learned builds on them."""
    llms = (_adapted_manifest(folder) or {}).get("llms", {})
    if not isinstance(llms, dict):
        raise ModelError(f"{folder / MANIFEST} is damaged: its llms are not a mapping")
    return llms


def require_replaceable(path: str | os.PathLike[str]) -> None:
    """Saving replaces a folder whole, so it must hold nothing but an adapted scorer."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a folder, not {path!r}")
    folder = Path(path)
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    own = {MANIFEST, MODEL_FOLDER, _LEARNED} if _adapted_manifest(folder) else set()
    if other := sorted({entry.name for entry in folder.iterdir()} - own):
        raise InputError(f"{folder} holds {other[0]}, which saving would delete: choose another folder")


def save_folder(
    path: str | os.PathLike[str],
    model: Path,
    loaded: dict[str, Any],
    adaptation: Adaptation | None,
    llms: dict[str, Any],
) -> None:
    """`loaded` is the manifest that `model` had when the scorer opened it."""
    require_replaceable(path)
    if read_manifest(model)["sha256"] != loaded["sha256"]:
        raise ModelError(f"{model} has changed since it was loaded: load it and adapt again")
    card = [MODEL_CARD] if (model / MODEL_CARD).is_file() else []
    with replacing_folder(path) as folder:
        for name in (MANIFEST, *card, *loaded["sha256"]):
            (folder / MODEL_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(model / name, folder / MODEL_FOLDER / name)
        names = [_MODEL_MANIFEST]
        if adaptation is not None:
            _write(folder / _LEARNED, adaptation)
            names.append(_LEARNED)
        manifest = {
            **ADAPTED.header(),
            "outcomes": 0 if adaptation is None else len(adaptation.evidence.score),
            "llms": llms,
            "sha256": {name: checksum(folder / name) for name in names},
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")


def _adapted_manifest(folder: Path) -> dict[str, Any] | None:
    """Whatever else the folder is, the reader of model folders will say what is wrong with it."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == ADAPTED.name else None


def _write(file: Path, adaptation: Adaptation) -> None:
    """The fit is stored beside the evidence, so that a folder keeps its scores when the fitting improves."""
    kernel = adaptation.posterior.kernel
    arrays: dict[str, Any] = {}
    for record in (adaptation, adaptation.evidence, adaptation.posterior, kernel):
        arrays |= {name: value for name, value in record._asdict().items() if not isinstance(value, tuple)}
    arrays["anchors"] = np.hstack(kernel.anchors)
    np.savez_compressed(file, **arrays)


def _read(file: Path) -> Adaptation:
    try:
        with np.load(file, allow_pickle=False) as stored:
            found: dict[str, Any] = {name: a if a.ndim else float(a) for name, a in stored.items()}
        found["anchors"] = split_views(found["anchors"])
        for name, kind in (("kernel", Kernel), ("posterior", Posterior), ("evidence", Evidence)):
            found[name] = kind(*(found[field] for field in kind._fields))
        return Adaptation(*(found[field] for field in Adaptation._fields))
    except (KeyError, ValueError, BadZipFile) as error:
        raise ModelError(f"{file} is damaged: {error}") from None
