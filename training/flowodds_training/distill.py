"""Distil a sentence-transformers model into a static token table, in the manner of model2vec."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from tokenizers import Tokenizer

from flowodds.features.text import TokenTable

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

_BATCH = 1024
_SMOOTHING = 1e-3


def distill(model: SentenceTransformer, dimension: int) -> TokenTable:
    """Embed each token alone, keep the leading principal components, and play down frequent tokens."""
    tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    opening, *closing = tokenizer.encode("").ids
    tokens = torch.arange(tokenizer.get_vocab_size())
    vectors = []
    with torch.inference_mode():
        for batch in tokens.split(_BATCH):
            ids = torch.tensor([[opening, token, *closing] for token in batch.tolist()], device=model.device)
            output = model({"input_ids": ids, "attention_mask": torch.ones_like(ids)})
            vectors.append(output["sentence_embedding"].cpu().numpy())
    table = np.concatenate(vectors).astype(np.float64)
    table -= table.mean(axis=0)
    _, directions = np.linalg.eigh(table.T @ table)
    directions = directions[:, ::-1][:, :dimension]
    directions *= np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(directions.shape[1])])
    table = table @ directions * _rarity(tokenizer)[:, None]
    scales = np.maximum(np.abs(table).max(axis=1), 1e-12) / 127
    return TokenTable(tokenizer, np.rint(table / scales[:, None]).astype(np.int8), scales.astype(np.float32))


def _rarity(tokenizer: Tokenizer) -> np.ndarray:
    """Smooth inverse frequency. Vocabularies list words by frequency, so Zipf's law estimates it."""
    words = [tokenizer.id_to_token(token) or "" for token in range(tokenizer.get_vocab_size())]
    is_word = np.array([len(word) > 1 and not word.startswith(("[", "<")) for word in words])
    frequency = 1 / (np.cumsum(is_word) + 2.0)  # single characters come first and count as frequent
    frequency /= frequency[is_word].sum()
    return _SMOOTHING / (_SMOOTHING + frequency)
