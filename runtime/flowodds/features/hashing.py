"""Hash open-ended names and token n-grams into fixed tables. Stored models depend on every constant here."""

from __future__ import annotations

import re
from collections.abc import Iterable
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
_NAME_PART = re.compile(r"[a-z]+|[0-9][0-9a-z.]*")


def _buckets(names: Iterable[str], size: int) -> list[int]:
    return [crc32(name.encode("utf-8", "replace")) % size for name in names]


_FACT_BUCKET = Memo(lambda name: _buckets([name], FACT_BUCKETS)[0], entries=20_000, longest=200)


def hash_facts(facts: Iterable[str]) -> NDArray[np.int32]:
    return np.fromiter(map(_FACT_BUCKET.__getitem__, facts), np.int32)


def hash_ngrams(tokens: NDArray[np.int32], salt: int) -> NDArray[np.int32]:
    """The distinct buckets of all single tokens and adjacent pairs."""
    single = (tokens.view(np.uint32) + np.uint32(salt << 20)) * _SINGLE
    pairs = (single[:-1] ^ (single[1:] >> _MIX)) * _PAIR
    buckets = np.concatenate([single, pairs]) >> _DROPPED_BITS
    buckets.sort()
    distinct = np.ones(len(buckets), bool)
    np.not_equal(buckets[1:], buckets[:-1], out=distinct[1:])
    return buckets[distinct].view(np.int32)


def name_parts(model: str) -> list[str]:
    """A provider prefix and letter case do not make a different LLM."""
    return _NAME_PART.findall(model[-100:].rpartition("/")[2].lower())


@lru_cache(maxsize=1024)
def context(dialect: str, model: str) -> Floats:
    """What sets the general level of a workflow's scores: its framework and its executing LLM."""
    vector = np.zeros(CONTEXT_SIZE, np.float32)
    vector[DIALECTS.index(dialect)] = 1
    parts = name_parts(model)
    for bucket in _buckets(parts, CONTEXT_SIZE - len(DIALECTS)):
        vector[len(DIALECTS) + bucket] += len(parts) ** -0.5
    vector.flags.writeable = False
    return vector
