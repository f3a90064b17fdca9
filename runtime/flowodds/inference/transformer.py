"""A sentence-transformers model that was exported to ONNX."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from flowodds.digest import digest
from flowodds.features.text import TOKENIZER_FILE, Floats, WordCache, well_formed
from flowodds.inference.cache import Cache
from flowodds.inference.device import Device

_CACHED_TEXTS = 16_384


class TransformerEncoder:
    GRAPH_FILE = "encoder.onnx"
    SETTINGS_FILE = "encoder.json"

    def __init__(self, folder: Path, device: Device) -> None:
        settings = json.loads((folder / self.SETTINGS_FILE).read_text("utf-8"))
        self.dimension = int(settings["dimension"])
        self.words = WordCache(Tokenizer.from_file(str(folder / TOKENIZER_FILE)))
        self._folder, self._lower_case = folder, settings["lower_case"]
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(settings["max_tokens"])
        self._padding = settings["padding_token"]
        self._graph = device.load(folder / self.GRAPH_FILE)
        self._tokens_per_run = device.sizes.tokens
        self._cache: Cache[Floats] = Cache(_CACHED_TEXTS)

    def save(self, folder: Path) -> None:
        for name in (self.GRAPH_FILE, self.SETTINGS_FILE, TOKENIZER_FILE):
            shutil.copyfile(self._folder / name, folder / name)

    def encode(self, texts: Sequence[str]) -> Floats:
        """The candidates of one search share most of their texts, so recent ones are not run again."""
        vectors = np.zeros((len(texts), self.dimension), np.float32)
        keys, new = [digest(text) for text in texts], []
        for row, key in enumerate(keys):
            if (vector := self._cache.get(key)) is None:
                new.append(row)
            else:
                vectors[row] = vector
        vectors[new] = self._run([texts[row] for row in new])
        for row in new:
            self._cache.put(keys[row], vectors[row].copy())
        return vectors

    def _run(self, texts: Sequence[str]) -> Floats:
        cleaned = (well_formed(text.lower() if self._lower_case else text).strip() for text in texts)
        tokens = [self._tokenizer.encode(text).ids or [self._padding] for text in cleaned]
        vectors = np.zeros((len(texts), self.dimension), np.float32)
        waiting = sorted(range(len(texts)), key=lambda index: -len(tokens[index]))
        start = 0
        while start < len(waiting):
            longest = len(tokens[waiting[start]])
            batch = waiting[start : start + max(1, self._tokens_per_run // longest)]
            ids = np.full((len(batch), longest), self._padding, np.int64)
            mask = np.zeros_like(ids)
            for row, index in enumerate(batch):
                ids[row, : len(tokens[index])] = tokens[index]
                mask[row, : len(tokens[index])] = 1
            vectors[batch] = self._graph.run({"input_ids": ids, "attention_mask": mask})[0].numpy()
            start += len(batch)
        return vectors
