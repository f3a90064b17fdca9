"""The parts of a workflow, hashed into one row of small integers. Saved adaptations depend on all of this."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np

from flowodds.digest import digest
from flowodds.features.facts import gather_facts
from flowodds.inference.cache import Cache
from flowodds.learning.arrays import Array
from flowodds.tracing import Trace
from flowodds.workflow import Workflow


class View(NamedTuple):
    """`share` is how much the view is expected to matter, until outcomes say otherwise."""

    size: int
    share: float


VIEWS = {
    "words": View(1024, 1.0),  # single words and pairs
    "letters": View(1024, 1.0),  # runs of 3 and 4 bytes: word stems, case and typos
    "sentences": View(256, 0.3),
    "ending": View(256, 0.5),  # what the LLM reads last
    "layout": View(256, 0.5),  # punctuation, line breaks and placeholders, without the words
    "sizes": View(16, 0.5),
    "steps": View(256, 1.5),  # operators, roles and tools, and which feeds which
    "facts": View(256, 1.5),
    "code": View(512, 1.0),
    "llms": View(256, 3.0),
    "meaning": View(128, 0.7),  # the text encoder's embedding
}
SHARES = [view.share for view in VIEWS.values()]
_STARTS = np.cumsum([0, *(view.size for view in VIEWS.values())])
WIDTH = int(_STARTS[-1])
_CACHED_WORKFLOWS = 20_000
# Longer text is read at both ends. More n-grams than this would only fill every bucket.
_READ_CHARACTERS = 12_000
_TOKEN = re.compile(r"\w+|[^\w ]")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_PLACEHOLDER = re.compile(r"\{[^{}]{0,40}\}")
_PHRASE = re.compile(r"[^\W\d]+(?: [^\W\d]+)*")
_NUMBER = re.compile(r"\d+")
_NAME_PART = re.compile(r"[a-z]+|[0-9][0-9a-z.]*")
_KINDS = (b"\n", b"ABCDEFGHIJKLMNOPQRSTUVWXYZ", b"0123456789", b"!\"#$%&'()*+,-./:;<=>?@[\\]^`{|}~")


class Described(NamedTuple):
    """`keys` identify workflows by content and executing LLM, and `parts` has a row of WIDTH for each."""

    keys: Array
    parts: Array


class Describer:
    def __init__(self, encode: Callable[[Sequence[str]], Array]) -> None:
        self._encode = encode
        self._cache: Cache[tuple[int, Array]] = Cache(_CACHED_WORKFLOWS)

    def describe(self, workflows: Sequence[Workflow], models: Iterable[str | None]) -> Described:
        """`models` gives the executing LLM of each workflow that names none."""
        keys, parts = np.zeros(len(workflows), np.uint64), np.zeros((len(workflows), WIDTH), np.int8)
        for row, (workflow, default) in enumerate(zip(workflows, models, strict=True)):
            model = workflow.model or default or ""
            if (found := self._cache.get((workflow.trace_key, model))) is None:
                found = _identity(workflow, model), self._parts(workflow, model)
                self._cache.put((workflow.trace_key, model), found)
            keys[row], parts[row] = found
        return Described(keys, parts)

    def _parts(self, workflow: Workflow, model: str) -> Array:
        trace = workflow.trace_once()
        facts = gather_facts(trace)
        prompts = dict.fromkeys(text for call in trace.calls for text in (call.role, call.prompt) if text)
        text = _bounded("\n".join(prompts) if trace.calls else workflow.prompts)
        final = facts.final.prompt if facts.final else ""
        code = workflow.code or ""
        # AFlow's imports hold the run's folder and round number, which say nothing about the workflow.
        code = _bounded(code[max(code.find("\nclass "), 0) :])
        layout = _NUMBER.sub("0", _PHRASE.sub("a", _PLACEHOLDER.sub("\1", text)))
        lower = text.lower()
        meaning = self._encode([text])[0]
        views = {
            "words": _sketch("words", _with_pairs(_TOKEN.findall(lower))),
            "letters": _sketch("letters", _runs(text, 3)),
            "sentences": _sketch(
                "sentences", _hashes(filter(None, map(str.strip, _SENTENCE_END.split(lower))))
            ),
            "ending": _sketch("ending", _runs(final[-60:] + "\0\0", 2)),
            "layout": _sketch("layout", _runs(f"\0\0{layout}\0\0", 2)),
            "sizes": _sizes(text),
            "steps": _named("steps", _steps(trace)),
            # Cues repeat the wording coarsely, and would pose as structure in a pool of plain prompts.
            "facts": _named("facts", tuple(name for name in facts.named if "cue " not in name)),
            "code": _sketch("code", _with_pairs(_TOKEN.findall(code))) if code else _named("code", ()),
            "llms": _named("llms", _llms(trace, model)),
            "meaning": _folded(meaning, VIEWS["meaning"].size),
        }
        return np.concatenate([views[name] for name in VIEWS]).clip(-127, 127).astype(np.int8)


def split_views(parts: Array) -> list[Array]:
    return [parts[:, start:end] for start, end in pairwise(_STARTS)]


def short_digest(*texts: str) -> int:
    return int(digest(*texts)[:16], 16)


def _identity(workflow: Workflow, model: str) -> int:
    """Unlike `workflow.key`, it is the same whether the workflow names its LLM or the caller does."""
    if workflow.code is not None:
        return short_digest(workflow.code, workflow.prompts, model)
    graph = [[node.to_dict() for node in workflow.nodes], workflow.edges]
    return short_digest(json.dumps(graph, default=str), model)


def _bounded(text: str) -> str:
    half = _READ_CHARACTERS // 2
    return text if len(text) <= _READ_CHARACTERS else text[:half] + text[-half:]


def _steps(trace: Trace) -> tuple[str, ...]:
    names = []
    for call in trace.calls:
        names += [f"operator {call.operator}", f"step {call.operator} {call.name} {call.role[:80]}"]
        names += [f"tool {tool}" for tool in call.tools]
    names += [f"link {trace.calls[a].operator} {trace.calls[b].operator}" for a, b in trace.links]
    return tuple(dict.fromkeys(names))


def _llms(trace: Trace, default: str) -> tuple[str, ...]:
    """Each LLM, the parts of its name (its family and size), and whether it answers or assists."""
    names = []
    uses = ((call.model or default, index in trace.returned) for index, call in enumerate(trace.calls))
    for model, answers in dict.fromkeys(uses):
        words = _NAME_PART.findall(model[-100:].rpartition("/")[2].lower())
        if name := " ".join(words):
            names += [f"llm {name}", f"llm {name} {answers}", *(f"{word} {answers}" for word in words)]
    return tuple(names)


def _sizes(text: str) -> Array:
    """Logarithms of counts, as angles, since only a view's direction counts."""
    data = text.encode("utf-8", "replace")
    counts = [len(data), *(len(data) - len(data.translate(None, kind)) for kind in _KINDS)]
    slots = (len(text) - text.rfind("}"), text.find("{") + 1) if _PLACEHOLDER.search(text) else (0, 0)
    angles = np.log1p([*counts, len(data) - len(text), *slots]) * np.array([2, 2, 2, 2, 2, 1, 1, 1]) / 6
    return np.rint(127 * np.concatenate([np.cos(angles), np.sin(angles)]))


def _folded(vector: Array, size: int) -> Array:
    """An embedding of any width, at `size` and at the full range of a byte."""
    vector = np.bincount(np.arange(len(vector)) % size, vector, size)
    return np.rint(vector * (127 / max(np.abs(vector).max(), 1e-9)))


def _hashes(names: Iterable[str]) -> Array:
    return np.array([crc32(name.encode("utf-8", "replace")) for name in names], np.uint32)


def _extend(hashes: Array, following: Array) -> Array:
    return (hashes[:-1] * np.uint32(16777619)) ^ following


def _with_pairs(tokens: list[str]) -> Array:
    single = _hashes(["\0", *tokens, "\0"])
    return np.concatenate([single[1:-1], _extend(single, single[1:])])


def _runs(text: str, shortest: int) -> Array:
    """Every run of `shortest` bytes, and of one more."""
    data = hashes = np.frombuffer(text.encode("utf-8", "replace"), np.uint8).astype(np.uint32)
    for length in range(1, shortest):
        hashes = _extend(hashes, data[length:])
    return np.concatenate([hashes, _extend(hashes, data[shortest:])])


def _sketch(view: str, hashes: Array) -> Array:
    """Each distinct hash adds 1 or -1 to a bucket, so inner products count shared parts without bias."""
    size = VIEWS[view].size
    mixed = (hashes ^ (hashes >> np.uint32(13))) * np.uint32(2654435761)
    mixed.sort()
    first = np.ones(len(mixed), bool)
    first[1:] = mixed[1:] != mixed[:-1]
    counts = np.bincount(mixed[first] // np.uint32(2**31 // size), minlength=2 * size)
    return counts[:size] - counts[size:]


@lru_cache(maxsize=256)
def _named(view: str, names: tuple[str, ...]) -> Array:
    """Names are few, so each takes four buckets: one collision cannot make two of them the same."""
    return _sketch(view, _hashes(f"{name}{salt}" for name in names for salt in ("", " a", " bb", " ccc")))
