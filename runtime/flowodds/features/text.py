"""Tokenising, and embedding text with a static token table."""

from __future__ import annotations

import re
from array import array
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
_BYTES_AT_ONCE = 4 * 1024  # of token ids; their rows then fit the processor's cache
_PADDING = b"\xff"  # four make the id -1, and the table's last row is zero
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
        super().__init__(self._tokenize, room=20_000_000, longest=64)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.tokenizer = tokenizer
        self._cuts_like_bert = (
            isinstance(tokenizer.normalizer, BertNormalizer)
            and tokenizer.normalizer.lowercase
            and isinstance(tokenizer.pre_tokenizer, BertPreTokenizer)
        )
        self._cut = tokenizer.model.tokenize
        added = [re.escape(token.content) for token in tokenizer.get_added_tokens_decoder().values()]
        self._added = re.compile("|".join(added) or "(?!)", re.IGNORECASE)
        # The bytes of a whole text's ids. Several features read one text, and siblings share many.
        self.packed = Memo(self._join, room=10_000_000, longest=20_000)

    def token_ids(self, text: str) -> NDArray[np.int32]:
        return np.frombuffer(self.packed[text], np.int32)

    def count_tokens(self, text: str) -> int:
        return len(self.packed[text]) // 4

    def _tokenize(self, word: str) -> bytes:
        if self._cuts_like_bert and word.isascii() and word.isprintable() and not self._added.search(word):
            # BERT cuts at every mark, and most new words, such as `agent([task,`, are made of known pieces.
            if not word.isalnum() and len(word) > 1:
                return b"".join(map(self.__getitem__, _BERT_PIECE.findall(word)))
            # The model alone takes a fifth of the time of the whole pipeline.
            ids = [token.id for token in self._cut(word.lower())]
        else:
            ids = self.tokenizer.encode(well_formed(word), add_special_tokens=False).ids
        return array("i", ids).tobytes()

    def _join(self, text: str) -> bytes:
        if "\n" in text and self.packed.get(text.partition("\n")[0]):  # prompts just read one by one
            return b"".join([self.packed.get(line) or self._join(line) for line in text.split("\n")])
        return b"".join(map(self.__getitem__, text.split()))


class TokenTable:
    """Embeds a text of any length as the normalised sum of its tokens' rows.

    Rows are stored as int8 with one scale each.
    """

    TABLE_FILE = "tokens.npz"

    def __init__(self, tokenizer: Tokenizer, rows: NDArray[np.int8], scales: Floats) -> None:
        self.words = WordCache(tokenizer)
        self.dimension = int(rows.shape[1])
        self._rows, self._scales = rows, scales
        self._table = np.zeros((len(rows) + 1, self.dimension), np.float32)
        np.multiply(rows, scales[:, None], out=self._table[:-1])

    @classmethod
    def load(cls, folder: Path) -> TokenTable:
        with np.load(folder / cls.TABLE_FILE, allow_pickle=False) as stored:
            tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
            return cls(tokenizer, stored["rows"], stored["scales"])

    def save(self, folder: Path) -> None:
        np.savez(folder / self.TABLE_FILE, rows=self._rows, scales=self._scales)
        self.words.tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)

    def encode(self, texts: Sequence[str]) -> Floats:
        packed = list(map(self.words.packed.__getitem__, texts))
        sums = np.zeros((len(packed), self.dimension), np.float32)
        sizes = list(map(len, packed))
        order = sorted(filter(sizes.__getitem__, range(len(packed))), key=sizes.__getitem__, reverse=True)
        start = 0
        while start < len(order):  # texts of like length are summed together
            longest = sizes[order[start]]
            rows = order[start : start + max(_BYTES_AT_ONCE // longest, 1)]
            padded = b"".join([packed[row].ljust(longest, _PADDING) for row in rows])
            sums[rows] = self._sum(np.frombuffer(padded, np.int32).reshape(len(rows), -1).T)
            start += len(rows)
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), np.float32(1e-12))

    def _sum(self, ids: NDArray[np.int32]) -> Floats:
        """Down each column, in order, so that a text's rounding does not depend on its neighbours."""
        total = np.add.reduce(self._table.take(ids[:_POOLING_CHUNK], axis=0))
        for start in range(_POOLING_CHUNK, len(ids), _POOLING_CHUNK):
            total += np.add.reduce(self._table.take(ids[start : start + _POOLING_CHUNK], axis=0))
        return total
