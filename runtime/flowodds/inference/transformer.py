"""A sentence-transformers model that was exported to ONNX."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from flowodds.features.text import TOKENIZER_FILE, Floats, WordCache, well_formed
from flowodds.inference.device import Device

_TOKENS_PER_BATCH = 2048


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

    def save(self, folder: Path) -> None:
        for name in (self.GRAPH_FILE, self.SETTINGS_FILE, TOKENIZER_FILE):
            shutil.copyfile(self._folder / name, folder / name)

    def encode(self, texts: Sequence[str]) -> Floats:
        cleaned = (well_formed(text.lower() if self._lower_case else text).strip() for text in texts)
        tokens = [self._tokenizer.encode(text).ids or [self._padding] for text in cleaned]
        vectors = np.zeros((len(texts), self.dimension), np.float32)
        waiting = sorted(range(len(texts)), key=lambda index: -len(tokens[index]))
        start = 0
        while start < len(waiting):
            longest = len(tokens[waiting[start]])
            batch = waiting[start : start + max(1, _TOKENS_PER_BATCH // longest)]
            ids = np.full((len(batch), longest), self._padding, np.int64)
            mask = np.zeros_like(ids)
            for row, index in enumerate(batch):
                ids[row, : len(tokens[index])] = tokens[index]
                mask[row, : len(tokens[index])] = 1
            vectors[batch] = self._graph.run({"input_ids": ids, "attention_mask": mask})[0].numpy()
            start += len(batch)
        return vectors
