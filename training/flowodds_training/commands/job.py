"""The options that the training commands share."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from flowodds.cli.recorded import read_recorded, read_strictly, readable_part
from flowodds.dataset import Dataset
from flowodds.features import Featurizer
from flowodds.readers import Columns
from flowodds.readers.columns import USUAL
from flowodds_training.encoders import build_featurizer, default_cache
from flowodds_training.recipe import PRESETS, Recipe


@dataclass(frozen=True)
class Job:
    paths: tuple[Path, ...]
    preset: str | None
    settings: dict[str, str]
    text_model: str | None
    code_model: str | None
    model: str | None
    device: str
    cache: Path | None
    columns: Columns = USUAL

    @property
    def changes(self) -> dict[str, str]:
        named = {"text_model": self.text_model, "code_model": self.code_model}
        return self.settings | {name: value for name, value in named.items() if value}

    def recipe(self) -> Recipe:
        return PRESETS[self.preset or "standard"].changed(self.changes)

    def featurizer(self) -> Featurizer:
        return build_featurizer(self.recipe(), self.cache or default_cache())

    def dataset(self) -> Dataset:
        return readable_part(
            read_strictly(self.paths, columns=self.columns)
            if len(self.paths) == 1
            else read_recorded(self.paths, columns=self.columns)[0]
        )[0]
