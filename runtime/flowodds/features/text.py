"""Tokenising, and embedding text with a static token table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from flowodds.features.memo import Memo

Floats = NDArray[np.float32]
TOKENIZER_FILE = "tokenizer.json"
_POOLING_CHUNK = 16_384
_BERT_PIECE = re.compile(r"[A-Za-z0-9]+|.")


class TextEncoder(Protocol):
    dimension: int
    words: WordCache

    def encode(self, texts: Sequence[str]) -> Floats:
        """One row per text, which does not depend on the other texts."""

    def save(self, folder: Path) -> None: ...


def well_formed(text: str) -> str:
    """JSON can carry lone surrogates, which tokenizers refuses."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode("utf-8")


class WordCache(Memo[bytes]):
    """Token ids by whitespace-separated word. Candidates share most words, so few reach the tokenizer."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(self._tokenize, entries=200_000, longest=64)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.tokenizer = tokenizer
        self._cuts_like_bert = isinstance(tokenizer.normalizer, BertNormalizer) and isinstance(
            tokenizer.pre_tokenizer, BertPreTokenizer
        )
        added = [re.escape(token.content) for token in tokenizer.get_added_tokens_decoder().values()]
        self._added_token = re.compile("|".join(added) or "(?!)", re.IGNORECASE)
        # Several features read the same text, one after another.
        self._texts = Memo(self._join, entries=4096, longest=6000)

    def token_ids(self, text: str) -> NDArray[np.int32]:
        return self._texts[text]

    def _tokenize(self, word: str) -> bytes:
        # BERT cuts at every mark, and most new words, such as `agent([task,`, are made of known pieces.
        is_plain = word.isascii() and word.isprintable() and not self._added_token.search(word)
        if self._cuts_like_bert and is_plain and len(pieces := _BERT_PIECE.findall(word)) > 1:
            return b"".join(map(self.__getitem__, pieces))
        return np.array(
            self.tokenizer.encode(well_formed(word), add_special_tokens=False).ids, np.int32
        ).tobytes()

    def _join(self, text: str) -> NDArray[np.int32]:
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
        self._sums = Memo(self._sum, entries=16_384, longest=500)

    @classmethod
    def load(cls, folder: Path) -> TokenTable:
        with np.load(folder / cls.TABLE_FILE, allow_pickle=False) as stored:
            tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
            return cls(tokenizer, stored["rows"], stored["scales"])

    def save(self, folder: Path) -> None:
        np.savez(folder / self.TABLE_FILE, rows=self._rows, scales=self._scales)
        self.words.tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)

    def encode(self, texts: Sequence[str]) -> Floats:
        sums = np.frombuffer(b"".join(map(self._sums.__getitem__, texts)), np.float32).reshape(
            -1, self.dimension
        )
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), np.float32(1e-12))

    def _sum(self, text: str) -> bytes:
        ids = self.words.token_ids(text)
        if len(ids) <= _POOLING_CHUNK:
            return np.add.reduce(self._table.take(ids, 0)).tobytes()
        total = np.add.reduce(self._table.take(ids[:_POOLING_CHUNK], axis=0))
        for start in range(_POOLING_CHUNK, len(ids), _POOLING_CHUNK):
            total += np.add.reduce(self._table.take(ids[start : start + _POOLING_CHUNK], axis=0))
        return total.tobytes()
