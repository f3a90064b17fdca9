"""The options that the training commands share."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from flowodds.dataset import Dataset
from flowodds.features import Featurizer
from flowodds.readers import load_dataset
from flowodds.readers.importing import import_runs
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

    @property
    def changes(self) -> dict[str, str]:
        named = {"text_model": self.text_model, "code_model": self.code_model}
        return self.settings | {name: value for name, value in named.items() if value}

    def recipe(self) -> Recipe:
        return PRESETS[self.preset or "standard"].changed(self.changes)

    def featurizer(self) -> Featurizer:
        return build_featurizer(self.recipe(), self.cache or default_cache())

    def dataset(self) -> Dataset:
        return load_dataset(self.paths[0]) if len(self.paths) == 1 else import_runs(self.paths)[0]
