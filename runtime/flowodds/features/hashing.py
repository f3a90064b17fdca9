"""Hash open-ended names and token n-grams into fixed tables. Stored models depend on every constant here."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from flowodds.features.text import Floats

FACT_BUCKETS = 8192
NGRAM_BUCKETS = 16384
DIALECTS = ("adas", "aflow", "graph", "unknown")
CONTEXT_SIZE = 128
_NAME_PART = re.compile(r"[a-z]+|[0-9][0-9a-z.]*")


def _buckets(names: Iterable[str], size: int) -> list[int]:
    return [crc32(name.encode("utf-8", "replace")) % size for name in names]


def hash_facts(facts: Iterable[str]) -> NDArray[np.int32]:
    return np.array(_buckets(facts, FACT_BUCKETS), np.int32)


def hash_ngrams(tokens: NDArray[np.int32], salt: int) -> NDArray[np.int32]:
    """The distinct buckets of all single tokens and adjacent pairs."""
    single = (tokens.astype(np.uint32) + np.uint32(salt << 20)) * np.uint32(2654435761)
    pairs = (single[:-1] ^ (single[1:] >> np.uint32(7))) * np.uint32(2246822519)
    present = np.zeros(NGRAM_BUCKETS, bool)
    present[single >> np.uint32(18)] = True
    present[pairs >> np.uint32(18)] = True
    return np.flatnonzero(present).astype(np.int32)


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
