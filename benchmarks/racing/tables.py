"""Pools as plain arrays, which any version of flowodds can replay."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

FAMILIES = {
    "AFlow runs": ("aflow",),
    "Prompt pools": ("capo-racing", "gepa-mutations"),
    "LLM pools": ("zeroeval", "mmlu-pro", "reasoning-gym"),
    "Agent pools": ("medagents", "mapcoder", "agent-evals", "secretagent", "agent-psychometrics"),
}
FAMILY_OF = {source: family for family, sources in FAMILIES.items() for source in sources}
SHARES = (0.05, 0.1, 0.2)


class Table(NamedTuple):
    """One run. `records` is [candidates, tasks, repeats], padded with NaN, and `costs` lacks the last axis.

    From `odds` on, the fields are those of the held-out model's `Prior`.
    """

    source: str
    fold: int
    records: np.ndarray
    costs: np.ndarray
    odds: np.ndarray
    uncertainty: np.ndarray
    embeddings: np.ndarray
    broken: np.ndarray
    parts: np.ndarray
    prices: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.isfinite(self.records).sum(axis=2)

    @property
    def truth(self) -> np.ndarray:
        return np.nanmean(self.records, axis=(1, 2))

    def budget(self, share: float) -> int:
        return round(share * self.odds.size)


def save_tables(tables: list[Table], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, table in enumerate(tables):
        np.savez_compressed(folder / f"{number:03}.npz", **table._asdict())


def load_tables(folder: Path, folds: tuple[int, ...]) -> list[Table]:
    tables = []
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as saved:
            tables.append(Table(**{name: saved[name][()] for name in Table._fields}))
    return [table for table in tables if table.fold in folds]


def weights(tables: list[Table]) -> np.ndarray:
    """Each run's weight within its family, in which all sets count alike."""
    runs = Counter(table.source for table in tables)
    sets = Counter(FAMILY_OF[source] for source in runs)
    return np.array([1 / runs[table.source] / sets[FAMILY_OF[table.source]] for table in tables])
