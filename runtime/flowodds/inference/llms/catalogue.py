"""The table's entries, and finding the one that a name means."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from flowodds.inference.llms.names import Date, Name, parse

COLUMNS = ("name", "ability", "spread", "released", "usd_in", "usd_out", "aliases")
SNAPSHOT_YEARS = 0.4
"""A date further than this from every snapshot names a release that the table lacks."""


@dataclass(eq=False)
class Entry:
    """`ability` is None for a model that has a price or a date but was never measured."""

    name: str
    ability: float | None = None
    spread: float | None = None
    released: str = ""
    usd_in: float | None = None
    usd_out: float | None = None
    aliases: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.parsed = parse(self.name)

    @property
    def moment(self) -> float | None:
        """The release, in fractional years."""
        if not self.released:
            return None
        year, month, *day = map(int, self.released.split("-"))
        return Date(year, month, day[0] if day else None).near(year)


class Catalogue:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: list[Entry] = []
        self._by_stem: dict[tuple[str, ...], list[tuple[Name, Entry]]] = {}
        for entry in entries:
            self.add(entry)

    @classmethod
    def read(cls, path: Path) -> Catalogue:
        def number(cell: str) -> float | None:
            return float(cell) if cell else None

        with path.open(encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file))[1:]
        return cls(
            Entry(
                name, number(ability), number(spread), day, number(usd_in), number(usd_out), _split(aliases)
            )
            for name, ability, spread, day, usd_in, usd_out, aliases in rows
        )

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        for name in (entry.parsed, *map(parse, entry.aliases)):
            self._by_stem.setdefault(name.stem, []).append((name, entry))

    def add_alias(self, entry: Entry, alias: str) -> None:
        entry.aliases.append(alias)
        name = parse(alias)
        self._by_stem.setdefault(name.stem, []).append((name, entry))

    def spellings(self, name: Name) -> list[tuple[Name, Entry]]:
        """Every spelling of every size and snapshot that shares the name's stem."""
        return self._by_stem.get(name.stem, []) if name.words else []

    def reading(self, name: Name) -> Name:
        """The name with its last word read as an effort, where only that reading is in the table."""
        other = name.with_tier_as_effort()
        return other if other and not self.spellings(name) and self.find(other) else name

    def find(self, name: Name, within: float = SNAPSHOT_YEARS) -> Entry | None:
        spellings = self.spellings(name)
        sizes = {known.size for known, _ in spellings} - {None}
        # A model that comes in one size is often named without it, but a bare family is no model.
        implied = sizes if name.size is None and len(sizes) == 1 and len(name.stem) > 1 else ()
        for size in (name.size, *implied):
            near = [
                (known, entry)
                for known, entry in spellings
                if known.size == size and _years_apart(name, known, entry) <= within
            ]
            if name.revisions:
                others = {entry for known, entry in spellings if known.revisions - name.revisions}
                near = [pair for pair in near if pair[1] not in others or pair[0].revisions == name.revisions]
            if near:
                return min(near, key=lambda pair: _mismatch(name, *pair))[1]
        return None


def _years_apart(name: Name, known: Name, entry: Entry) -> float:
    """0 where either side has no date."""
    if name.date is None:
        return 0.0
    moment = known.date.near(entry.moment or name.date.near(0)) if known.date else entry.moment
    return 0.0 if moment is None else abs(name.date.near(moment) - moment)


def _mismatch(name: Name, known: Name, entry: Entry) -> tuple[float, ...]:
    """Sorts the snapshots. A bare name means the release that was called just that, or else the newest."""
    thinks = (name.effort or 0) > 0
    other_mode = thinks != ((entry.parsed.effort or 0) > 0)
    months = round(12 * _years_apart(name, known, entry))
    unplaced = name.date is not None and known.date is None and entry.moment is None
    dated = known.date is not None and name.date is None
    return (
        unplaced,
        months,
        entry.ability is None and not name.latest,
        other_mode,
        len(name.marks ^ known.marks),
        dated and not name.latest,
        _years_apart(name, known, entry),
        -(entry.moment or 0),
    )


def _split(aliases: str) -> list[str]:
    return aliases.split("|") if aliases else []
