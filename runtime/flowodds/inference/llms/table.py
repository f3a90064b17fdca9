"""The shipped table with a user's entries on top of it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import flowodds_models
from flowodds.errors import InputError
from flowodds.inference.llms.catalogue import Catalogue, Entry
from flowodds.inference.llms.fallback import Fallback
from flowodds.inference.llms.names import Name, parse
from flowodds.inference.llms.overrides import Overrides, OverrideSource, read_overrides

_CACHED_NAMES = 4096
_MAX_LIKE_STEPS = 50


@dataclass(frozen=True)
class Llm:
    """`ability` is on the scale of Epoch's index, where GPT-5 is 150. `spread` is its standard deviation.

    `name` is the entry matched, if any. `known` is False where the ability was estimated from the name.
    Prices are per million tokens. `rated_as` is the shipped entry that the ability comes from, or the bare
    name where it was estimated, or None where the user gave it.
    """

    name: str | None
    ability: float
    spread: float
    known: bool
    usd_in: float | None = None
    usd_out: float | None = None
    rated_as: str | None = None


class _Shipped:
    """Each part is read on first use. Two threads may both do that, and get equal results."""

    def __init__(self) -> None:
        self._folder = Path(flowodds_models.__file__).parent / "llms"
        self.about: dict[str, Any] = json.loads((self._folder / "about.json").read_text(encoding="utf-8"))

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue.read(self._folder / "table.csv")

    @cached_property
    def fallback(self) -> Fallback:
        return Fallback(self.catalogue.entries)

    def lookup(self, name: Name) -> Llm:
        entry = self.catalogue.find(name)
        if entry is None or entry.ability is None or entry.spread is None:
            ability, basis = self.fallback.estimate(name, entry.moment if entry else None)
            llm = Llm(None, ability + self.nudge(name), self.about["fallback_spread"][basis], known=False)
        else:
            llm = Llm(None, entry.ability + self.nudge(name, entry.parsed), entry.spread, known=True)
        if entry is None:
            return replace(llm, rated_as=f"{' '.join(name.stem)} {name.size}")
        return replace(llm, name=entry.name, usd_in=entry.usd_in, usd_out=entry.usd_out, rated_as=entry.name)

    def nudge(self, name: Name, measured_as: Name | None = None) -> float:
        """What the name's reasoning effort adds to an ability that was measured under another name."""
        if name.effort is None:
            return 0.0
        return (name.effort - ((measured_as.effort or 0) if measured_as else 0)) * float(
            self.about["effort_step"]
        )


_shipped = cache(_Shipped)


class LlmTable:
    """Abilities and prices by name. Immutable, and safe to share between threads or to pickle."""

    def __init__(self, overrides: Overrides) -> None:
        self._overrides = overrides
        self._by_stem: dict[tuple[str, ...], list[tuple[str, Name]]] = {}
        for text in overrides:
            name = _shipped().catalogue.reading(parse(text))
            self._by_stem.setdefault(name.stem, []).append((text, name))
        self._cached = lru_cache(_CACHED_NAMES)(self._lookup)

    @classmethod
    def load(cls, overrides: OverrideSource | None = None) -> LlmTable:
        """`overrides` is a CSV, JSON or JSON Lines file, or a mapping from names to their fields."""
        table = cls({} if overrides is None else read_overrides(overrides))
        for text in table._overrides:
            try:
                table.lookup(text)
            except InputError as error:
                source = "llms" if isinstance(overrides, Mapping) else overrides
                raise InputError(f"{source}, entry {text!r}: {error}") from None
        return table

    def __reduce__(self) -> tuple[type[LlmTable], tuple[Overrides]]:
        return LlmTable, (self._overrides,)

    @property
    def date(self) -> str:
        """The release day of the newest measured model, as YYYY-MM-DD."""
        return str(_shipped().about["date"])

    @property
    def overrides(self) -> Overrides:
        """The user's entries, in a form that JSON can store and `load` accepts."""
        return {name: dict(values) for name, values in self._overrides.items()}

    def lookup(self, name: str) -> Llm:
        if not isinstance(name, str):
            raise InputError(f"an LLM's name must be a string, not {type(name).__name__}")
        return self._cached(name)

    def _lookup(self, text: str, followed: tuple[str, ...] = ()) -> Llm:
        """`followed` holds the user's entries whose `like` led here."""
        shipped = _shipped()
        name = shipped.catalogue.reading(parse(text))
        found = self._find_override(text, name, followed)
        if found is None:
            return shipped.lookup(name)
        key, key_name = found
        values = self._overrides[key]
        nudge = shipped.nudge(name, key_name)
        if "like" in values:
            llm = self._follow(values["like"], (*followed, key))
            llm = replace(llm, ability=llm.ability + nudge)
        else:
            llm = shipped.lookup(name)
        if "ability" in values:
            ability, spread = values["ability"] + nudge, shipped.about["spread"]
            llm = replace(llm, ability=ability, spread=spread, known=True, rated_as=None)
        return replace(
            llm, name=key, **{k: values[k] for k in ("spread", "usd_in", "usd_out") if k in values}
        )

    def _follow(self, like: str, followed: tuple[str, ...]) -> Llm:
        if len(followed) > _MAX_LIKE_STEPS:
            raise InputError(f"'like' leads through more than {_MAX_LIKE_STEPS} entries")
        llm = self._lookup(like, followed)
        if llm.name is None:
            if self._find_override(like, parse(like), ()):
                raise InputError(f"'like' leads in a circle through {like!r}; give one entry an ability")
            raise InputError(f"'like' names {like!r}, which is not in the table; check it or give an ability")
        return llm

    def _find_override(self, text: str, name: Name, skip: tuple[str, ...]) -> tuple[str, Name] | None:
        entry = _shipped().catalogue.find(name)
        pool = self._by_stem.get(name.stem, [])
        if entry:
            stems = dict.fromkeys((name.stem, entry.parsed.stem, *(parse(a).stem for a in entry.aliases)))
            pool = [pair for stem in stems for pair in self._by_stem.get(stem, [])]
        pieces = _pieces(text)
        fitting = [
            (key, other)
            for key, other in pool
            if key not in skip and (_covers(other, name, entry) if name.words else _pieces(key) == pieces)
        ]

        def merit(pair: tuple[str, Name]) -> tuple[int, ...]:
            key, other = pair
            exactness = len(other.marks) + (other.date is not None) + (other.effort is not None)
            return key.casefold() == text.strip().casefold(), exactness, -len(_pieces(key) ^ pieces)

        return max(fitting, key=merit, default=None)


def _pieces(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def _covers(override: Name, name: Name, entry: Entry | None) -> bool:
    """Whether a user's entry speaks for a name, whose shipped entry is `entry`.

    A bare entry covers every snapshot, effort and fine-tune. One that names any of these covers only that.
    """
    own = _shipped().catalogue.find(override)
    if override.effort not in (None, name.effort):
        return False
    if any(mark.startswith("tuned") for mark in override.marks - name.marks):
        return False
    if entry is not None and own is entry:
        return True
    if (override.stem, override.size) != (name.stem, name.size):
        return False
    if own is None:
        return entry is None and override.marks <= name.marks and override.date in (None, name.date)
    if entry is None:
        return override.date is None and not override.marks
    # o1-preview and kimi-k2-thinking are models of their own, not snapshots.
    same_model = entry.parsed.effort == own.parsed.effort and "preview" not in entry.parsed.marks
    return same_model and override.date is None and not override.marks
