"""Tokenising, and embedding text with a static token table."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

Floats = NDArray[np.float32]
TOKENIZER_FILE = "tokenizer.json"
_MAX_CACHED_WORDS = 200_000
_MAX_CACHED_LENGTH = 64
_POOLING_CHUNK = 16_384


class TextEncoder(Protocol):
    dimension: int
    words: WordCache

    def encode(self, texts: Sequence[str]) -> Floats:
        """One row per text, which does not depend on the other texts."""

    def save(self, folder: Path) -> None: ...


def well_formed(text: str) -> str:
    """JSON can carry lone surrogates, which tokenizers refuses."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode("utf-8")


class WordCache(dict[str, bytes]):
    """Token ids by whitespace-separated word. Candidates share most words, so few reach the tokenizer."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.tokenizer = tokenizer

    def __missing__(self, word: str) -> bytes:
        ids = self.tokenizer.encode(well_formed(word), add_special_tokens=False).ids
        packed = np.array(ids, np.int32).tobytes()
        if len(word) <= _MAX_CACHED_LENGTH:
            if len(self) >= _MAX_CACHED_WORDS:
                self.clear()
            self[word] = packed
        return packed

    def token_ids(self, text: str) -> NDArray[np.int32]:
        return np.frombuffer(b"".join(map(self.__getitem__, text.split())), np.int32)


class TokenTable:
    """Embeds a text of any length as the normalised sum of its tokens' rows.

    Rows are stored as int8 with one scale each.
    """

    TABLE_FILE = "tokens.npz"

    def __init__(self, tokenizer: Tokenizer, rows: NDArray[np.int8], scales: Floats) -> None:
        self.words = WordCache(tokenizer)
        self.dimension = int(rows.shape[1])
        self._rows, self._scales = rows, scales
        self._table = rows * scales[:, None]

    @classmethod
    def load(cls, folder: Path) -> TokenTable:
        with np.load(folder / cls.TABLE_FILE, allow_pickle=False) as stored:
            tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
            return cls(tokenizer, stored["rows"], stored["scales"])

    def save(self, folder: Path) -> None:
        np.savez(folder / self.TABLE_FILE, rows=self._rows, scales=self._scales)
        self.words.tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)

    def encode(self, texts: Sequence[str]) -> Floats:
        sums = np.zeros((len(texts), self.dimension), np.float32)
        for row, text in zip(sums, texts, strict=True):
            ids = self.words.token_ids(text)
            for start in range(0, len(ids), _POOLING_CHUNK):
                row += np.add.reduce(self._table.take(ids[start : start + _POOLING_CHUNK], axis=0))
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), np.float32(1e-12))
        return sums
