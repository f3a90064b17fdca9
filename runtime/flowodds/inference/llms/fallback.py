"""Estimate the ability of an unmeasured model from its name, by a regression on the measured ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from flowodds.inference.llms.catalogue import Entry
from flowodds.inference.llms.names import Name

BASES = ("version", "family", "size", "nothing")
"""What an estimate can rest on, from the best to the worst."""

_TIERS = {
    **dict.fromkeys(("nano", "micro", "tiny"), -2),
    **dict.fromkeys(("mini", "small", "lite", "flash", "air"), -1),
    **dict.fromkeys(("large", "pro", "plus", "max", "xl"), 1),
    **dict.fromkeys(("ultra", "premier", "xxl", "xlarge"), 2),
}
_EARLY_BACKBONES = frozenset({"t", "mt", "ul", "flan", "bert", "bart"})
# Prior standard deviations, in points of ability.
_TREND, _UNDATED, _FAMILY, _WORD, _NOISE = 10.0, 12.0, 4.0, 2.0, 2.5
_LARGE_BILLIONS, _MOST_BILLIONS = 30.0, 3000.0
_SIMILAR_SIZE_RATIO = 5.0
_YEARS_PER_RELEASE = 0.25


class Estimate(NamedTuple):
    ability: float
    basis: str


class _Relative(NamedTuple):
    name: Name
    moment: float | None
    ability: float


class Fallback:
    """Ridge regression on date, size and tier, with offsets for each family, version and word."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        measured = [entry for entry in entries if entry.ability is not None]
        self._families: dict[str, list[_Relative]] = {}
        for entry in measured:
            relative = _Relative(entry.parsed, entry.moment, entry.ability or 0.0)
            self._families.setdefault(entry.parsed.words[0], []).append(relative)
        moments = [entry.moment for entry in measured if entry.moment]
        self._middle, self._first, self._last = median(moments), min(moments), max(moments)
        abilities = np.array([entry.ability for entry in measured])
        self._mean, self._best = float(abilities.mean()), float(abilities.max())
        rows = [self._features(e.parsed, e.moment or self._guess_moment(e.parsed)) for e in measured]
        self._weights = _ridge(rows, abilities - self._mean)

    def estimate(self, name: Name, moment: float | None = None) -> Estimate:
        """`moment` is the release in fractional years, where a price list gives it."""
        family, relatives, siblings = self._kin(name)
        moment = moment or self._guess_moment(name)
        if not family and not moment:
            moment = self._guess_strangers_moment(name)
        features = self._features(name, moment)
        ability = self._mean + sum(self._weights.get(key, 0.0) * value for key, value in features.items())
        if not family:
            basis = "size" if name.size else "nothing"
        elif name.version and any(_similar_size(name, sibling.name) for sibling in siblings):
            basis = "version"
        else:
            basis = "family"
        newest = max((relative.name.version or 0 for relative in relatives), default=0)
        if family and len(name.words) == 1 and not name.size and (name.version or 0) > newest > 0:
            # A bare new version is a flagship, so it is no worse than the last one.
            ability = max(ability, *(r.ability for r in relatives if r.name.version == newest))
        return Estimate(min(max(ability, 0.0), self._best + _NOISE), basis)

    def _kin(self, name: Name) -> tuple[str, list[_Relative], list[_Relative]]:
        """The name's family, that family's models, and those among them of the same version."""
        family = next((word for word in name.words if word in self._families), "")
        if family == "o" and name.words[0] != "o":
            family = ""
        if not family:
            # tinyllama is a Llama.
            inside = (f for word in name.words for f in self._families if len(f) > 3 and word.endswith(f))
            family = next(inside, "")
        relatives = _same_series(name, self._families.get(family, []))
        if len(name.stem) == 1 and not name.size:
            return family, relatives, []
        return family, relatives, [r for r in relatives if r.name.version == name.version]

    def _features(self, name: Name, moment: float | None) -> dict[str, float]:
        family, relatives, siblings = self._kin(name)
        size = name.size or _usual_size(name, siblings or relatives)
        features = {"constant": _TREND}
        features.update((f"word {word}", _WORD) for word in name.words)
        features["tier"] = 0.0 if name.size else _WORD * sum(_TIERS.get(word, 0) for word in name.words)
        if size:
            scale = math.log10(min(size, _MOST_BILLIONS) / _LARGE_BILLIONS)
            features |= {"sized": _TREND, "size": _TREND * scale, "smallness": _TREND * min(scale, 0)}
        if moment:
            years = min(max(moment, self._first - 1), self._last + _YEARS_PER_RELEASE) - self._middle
            features |= {"years": _TREND * years, "age": _TREND * min(years, 0)}
            features[f"years of {family}"] = _WORD * years
        else:
            features |= {"undated": _TREND, f"undated {family}": _UNDATED}
        if family:
            features |= {f"family {family}": _FAMILY, f"version {family} {name.version}": _WORD}
            features[f"stem {name.stem}"] = _WORD
            features.update((f"line {family} {word}", _WORD) for word in name.words)
        return features

    def _guess_strangers_moment(self, name: Name) -> float:
        """Most strangers are fine-tunes, and a size dates the base: 13B was common in 2023, 32B in 2025."""
        if _EARLY_BACKBONES.intersection(name.words[:2]):
            return self._first
        everyone = (relative for relatives in self._families.values() for relative in relatives)
        moments = [r.moment for r in everyone if r.moment and name.size and r.name.size == name.size]
        return median([*moments, self._middle])

    def _guess_moment(self, name: Name) -> float | None:
        """The name's own date, or else where its version falls among its relatives' releases."""
        if name.date and name.date.year:
            return name.date.near(0)
        _, relatives, siblings = self._kin(name)
        moments = [relative.moment for relative in relatives if relative.moment]
        if not moments:
            return None
        by_version: dict[float, list[float]] = {}
        for other, moment, _ in relatives:
            if moment and other.version is not None:
                by_version.setdefault(other.version, []).append(moment)
        closest = [r.moment for r in _most_alike(name, [r for r in siblings or relatives if r.moment])]
        if name.latest and name.version is None:
            guess = max(moments)
        elif name.version is None or name.version in by_version or not by_version:
            guess = median(filter(None, closest or moments))
        elif name.version > max(by_version):
            guess = max(moments) + _YEARS_PER_RELEASE
        else:
            versions = sorted(by_version)
            guess = float(np.interp(name.version, versions, [median(by_version[v]) for v in versions]))
            # Before the first known version, reckon a year for each.
            guess -= max(versions[0] - name.version, 0)
        return name.date.near(guess) if name.date else guess


def _similar_size(name: Name, other: Name) -> bool:
    if name.size and other.size:
        return max(name.size / other.size, other.size / name.size) <= _SIMILAR_SIZE_RATIO
    return name.size == other.size


def _same_series(name: Name, relatives: list[_Relative]) -> list[_Relative]:
    """DeepSeek's R series counts its versions apart from its V series."""

    def letters(name: Name) -> set[str]:
        return {word for word in name.words[1:] if len(word) == 1} - {"o"}

    return [relative for relative in relatives if letters(relative.name) == letters(name)] or relatives


def _most_alike(name: Name, relatives: list[_Relative]) -> list[_Relative]:
    def distance(other: Name) -> tuple[int, bool]:
        return len(set(name.words) ^ set(other.words)), (name.size is None) != (other.size is None)

    least = min((distance(relative.name) for relative in relatives), default=None)
    return [relative for relative in relatives if distance(relative.name) == least]


def _usual_size(name: Name, relatives: list[_Relative]) -> float | None:
    """For a name such as llama3.1, whose kind always has a size."""
    sizes = [relative.name.size for relative in _most_alike(name, relatives)]
    known = [math.log(size) for size in sizes if size]
    return math.exp(median(known)) if known else None


def _ridge(rows: list[dict[str, float]], targets: np.ndarray) -> dict[str, float]:
    """Solved in the dual, since there are more features than models and most belong to a few."""
    columns: dict[str, tuple[list[int], list[float]]] = {}
    for index, row in enumerate(rows):
        for key, value in row.items():
            indexes, values = columns.setdefault(key, ([], []))
            indexes.append(index)
            values.append(value)
    kernel = np.eye(len(rows)) * _NOISE**2
    for indexes, values in columns.values():
        kernel[np.ix_(indexes, indexes)] += np.outer(values, values)
    dual = np.linalg.solve(kernel, targets)
    return {key: float(dual[indexes] @ values) for key, (indexes, values) in columns.items()}
