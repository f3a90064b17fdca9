"""Hash open-ended names and token n-grams into fixed tables. Stored models depend on every constant here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from flowodds.features.memo import Memo
from flowodds.features.text import Floats

FACT_BUCKETS = 8192
NGRAM_BUCKETS = 16384
DIALECTS = ("adas", "aflow", "graph", "unknown")
CONTEXT_SIZE = 128
_SINGLE, _PAIR, _MIX, _DROPPED_BITS = map(np.uint32, (2654435761, 2246822519, 7, 18))
_CHUNK_TOKENS = 8192
_NAME_PART = re.compile(r"[a-z]+|[0-9][0-9a-z.]*")


def _bucket(name: str, size: int) -> int:
    return crc32(name.encode("utf-8", "replace")) % size


_FACT_BUCKET = Memo(lambda name: _bucket(name, FACT_BUCKETS), room=2_500_000, longest=200)


def hash_facts(facts: Iterable[str]) -> NDArray[np.int32]:
    return np.fromiter(map(_FACT_BUCKET.__getitem__, facts), np.int32)


def hash_ngrams(texts: Iterable[tuple[bytes, int]]) -> tuple[NDArray[np.int32], list[int]]:
    """For each text, given as packed tokens and a salt: the distinct buckets of tokens and adjacent pairs.

    Returns them end to end, and how many each text has.
    """
    buckets, counts = [np.zeros(0, np.int32)], []
    for chunk in _chunks(texts):
        lengths = [len(tokens) // 4 for tokens, _ in chunk]
        salts = np.array([salt << 20 for _, salt in chunk], np.uint32).repeat(lengths)
        single = (np.frombuffer(b"".join([tokens for tokens, _ in chunk]), np.uint32) + salts) * _SINGLE
        pairs = (single[:-1] ^ (single[1:] >> _MIX)) * _PAIR
        # With its text's number above each bucket, one sort serves the whole chunk.
        starts = np.arange(len(chunk) + 1, dtype=np.uint32) * np.uint32(NGRAM_BUCKETS)
        owners = starts[:-1].repeat(lengths)
        pair_keys = (owners[1:] | (pairs >> _DROPPED_BITS))[owners[1:] == owners[:-1]]
        keys = np.concatenate([owners | (single >> _DROPPED_BITS), pair_keys])
        keys.sort()
        distinct = np.ones(len(keys), bool)
        np.not_equal(keys[1:], keys[:-1], out=distinct[1:])
        keys = keys.compress(distinct)
        buckets.append((keys & np.uint32(NGRAM_BUCKETS - 1)).view(np.int32))
        counts += np.diff(keys.searchsorted(starts)).tolist()
    return np.concatenate(buckets), counts


def _chunks(texts: Iterable[tuple[bytes, int]]) -> Iterator[list[tuple[bytes, int]]]:
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        size += 1 + len(text[0]) // 4
        if size >= _CHUNK_TOKENS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def name_parts(model: str) -> list[str]:
    """A provider prefix and letter case do not make a different LLM."""
    return _NAME_PART.findall(model[-100:].rpartition("/")[2].lower())


@lru_cache(maxsize=1024)
def context(dialect: str, model: str) -> Floats:
    """What sets the general level of a workflow's scores: its framework and its executing LLM."""
    vector = np.zeros(CONTEXT_SIZE, np.float32)
    vector[DIALECTS.index(dialect)] = 1
    parts = name_parts(model)
    for part in parts:
        vector[len(DIALECTS) + _bucket(part, CONTEXT_SIZE - len(DIALECTS))] += len(parts) ** -0.5
    vector.flags.writeable = False
    return vector
