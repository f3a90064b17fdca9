"""Prepare the text and code encoders that a recipe names, and keep what they compute on disk."""

from __future__ import annotations

import json
import os
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from tqdm import tqdm

from flowodds.digest import digest
from flowodds.errors import InputError, ModelError
from flowodds.features import FEATURIZERS, Featurizer
from flowodds.features.text import TOKENIZER_FILE, Floats, TextEncoder
from flowodds.inference.device import Device
from flowodds.inference.folder import load_encoder
from flowodds.inference.transformer import TransformerEncoder
from flowodds_training.distill import distill
from flowodds_training.onnx_graphs import TOLERANCE, write_graph
from flowodds_training.recipe import Recipe

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

_CHUNK = 256
_PARITY_TEXTS = ("", "Check the sum.", "def solve(x):\n    return x + 1", "Größe " * 400)


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "flowodds"


def build_featurizer(recipe: Recipe, cache: Path) -> Featurizer:
    text = _prepare(recipe.text_model, recipe, cache)
    same = recipe.code_model in (None, recipe.text_model)
    return FEATURIZERS[recipe.features](
        text, text if same else _prepare(str(recipe.code_model), recipe, cache)
    )


def _prepare(name: str, recipe: Recipe, cache: Path) -> TextEncoder:
    folder = cache / f"encoder-{digest(_identity(name), str(recipe.static_dimension))[:16]}"
    if not folder.is_dir():
        model = _download(name, recipe.trust_remote_code)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            (staged := Path(scratch) / "encoder").mkdir()
            if recipe.static_dimension:
                distill(model, recipe.static_dimension).save(staged)
            else:
                _export_transformer(model, staged)
            staged.rename(folder)
    encoder = load_encoder(folder, Device("auto", torch.get_num_threads()))
    return encoder if recipe.static_dimension else _Remembering(encoder, folder / "vectors.sqlite")


def _identity(name: str) -> str:
    """A local model can change under its name."""
    if not Path(name).is_dir():
        return name
    files = sorted(file for file in Path(name).resolve().rglob("*") if file.is_file())
    return str([(str(file), file.stat().st_mtime_ns) for file in files])


def _download(name: str, trust_remote_code: bool) -> SentenceTransformer:
    from sentence_transformers import SentenceTransformer  # takes seconds, and a cached encoder does without

    try:
        return SentenceTransformer(
            name, device="cpu", trust_remote_code=trust_remote_code, model_kwargs={"use_safetensors": True}
        )
    except Exception as error:  # the hub client, transformers and the model's own code each raise their own
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"the model {name!r} cannot be loaded ({cause}); name another with --text-model or --code-model"
        ) from None


class _SentenceGraph(torch.nn.Module):
    def __init__(self, model: SentenceTransformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        output = self.model({"input_ids": input_ids, "attention_mask": attention_mask})
        return torch.nn.functional.normalize(output["sentence_embedding"], dim=-1)


def _export_transformer(model: SentenceTransformer, folder: Path) -> None:
    expected = model.encode(list(_PARITY_TEXTS), normalize_embeddings=True, show_progress_bar=False)
    settings = {
        "dimension": int(expected.shape[1]),
        "max_tokens": min(model.max_seq_length or 512, 8192),
        "padding_token": model.tokenizer.pad_token_id or 0,
        "lower_case": bool(getattr(model[0], "do_lower_case", False)),
    }
    (folder / TransformerEncoder.SETTINGS_FILE).write_text(json.dumps(settings), "utf-8")
    model.tokenizer.backend_tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)
    mask = torch.ones(3, 7, dtype=torch.int64)
    mask[0, 5:] = 0
    example = {"input_ids": torch.ones_like(mask), "attention_mask": mask}
    axes = dict.fromkeys(example, ("batch", "tokens"))
    write_graph(
        _SentenceGraph(model), example, axes, ["sentence_vectors"], folder / TransformerEncoder.GRAPH_FILE
    )
    gap = np.abs(TransformerEncoder(folder, Device("cpu", 1)).encode(_PARITY_TEXTS) - expected).max()
    if not gap <= TOLERANCE:
        raise ModelError(f"the exported text encoder differs from sentence-transformers by {gap:.2g}")


class _Remembering:
    """A transformer takes minutes over a corpus, so each text is embedded once and stored."""

    def __init__(self, encoder: TextEncoder, file: Path) -> None:
        self.dimension, self.words = encoder.dimension, encoder.words
        self._encoder, self._file = encoder, file

    def save(self, folder: Path) -> None:
        self._encoder.save(folder)

    def encode(self, texts: Sequence[str]) -> Floats:
        vectors = np.zeros((len(texts), self.dimension), np.float32)
        keys = [digest(text) for text in texts]
        with closing(sqlite3.connect(self._file, timeout=60)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
            missing = []
            for row, key in enumerate(keys):
                if stored := store.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                    vectors[row] = np.frombuffer(stored[0], np.float32)
                else:
                    missing.append(row)
            missing.sort(key=lambda row: len(texts[row]))
            for start in tqdm(
                range(0, len(missing), _CHUNK), "Embedding", delay=2, disable=None, leave=False
            ):
                rows = missing[start : start + _CHUNK]
                vectors[rows] = self._encoder.encode([texts[row] for row in rows])
                with store:
                    pairs = [(keys[row], vectors[row].tobytes()) for row in rows]
                    store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", pairs)
        return vectors
