"""A trained controller, ready for new queries, and its files."""

from __future__ import annotations

import shutil
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flowodds import Scorer, Task
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds_search.files import field, names
from flowodds_search.raas.controller import Controller
from flowodds_search.raas.operators import Operator
from flowodds_search.raas.supernet import Architecture, Supernet
from flowodds_search.surrogate import Blocks, describe

_ARRAYS, _MODEL = "controller.npz", "scorer"
_WEIGHTS = ("query", "query_bias", "operator", "previous", "operator_bias")
_PROBE = "Which is larger, two thirds or three fifths?"
_TASK_DIRECTIONS = 4


class Features(NamedTuple):
    """Describes sampled workflows to the surrogate. `basis` is the mean query, then its main directions."""

    scorer: Any
    supernet: Supernet
    basis: np.ndarray

    @classmethod
    def fit(cls, scorer: Any, supernet: Supernet, queries: np.ndarray) -> Features:
        centred = queries - queries.mean(0)
        directions = np.linalg.svd(centred, full_matrices=False)[2][:_TASK_DIRECTIONS]
        spread = np.sqrt(((centred @ directions.T) ** 2).sum(1).mean())
        return cls(scorer, supernet, np.vstack([queries.mean(0), directions / max(spread, 1e-3)]))

    def __call__(
        self, choices: Sequence[tuple[int, ...]], task: Task, query: np.ndarray, model: str
    ) -> Blocks:
        workflows = [self.supernet.architecture(chosen, model).workflow for chosen in choices]
        amounts = np.sqrt(self.supernet.counts(choices))
        last = self.supernet.counts([chosen[-1:] for chosen in choices])
        by_query = (amounts[:, :, None] * (self.basis[1:] @ (query - self.basis[0]))).reshape(
            len(choices), -1
        )
        return describe(self.scorer, workflows, task, np.hstack([amounts, last]), by_query)

    def calls(self, choices: Sequence[tuple[int, ...]]) -> np.ndarray:
        usual = [operator.calls for operator in self.supernet.operators]
        return self.supernet.counts(choices) @ usual + self.supernet.fixed_calls


class Shortlist(NamedTuple):
    """Picks among several samples by estimated utility. It needs no reference answer and no LLM call."""

    size: int
    features: Features
    weights: np.ndarray
    cost_per_call: float


@dataclass(frozen=True)
class Policy:
    """Chooses a workflow for each query. The same query always gets the same one."""

    controller: Controller
    supernet: Supernet
    embedder: Any
    shortlist: Shortlist | None = None

    @property
    def name(self) -> str:
        return (
            "controller" if self.shortlist is None else f"controller, best of {self.shortlist.size} samples"
        )

    @property
    def runs_code(self) -> bool:
        return self.supernet.runs_code

    def choose(self, task: Task, query: np.ndarray, model: str) -> tuple[int, ...]:
        rng = np.random.default_rng(int(digest(task.text), 16))
        choices = [
            s.chosen for s in self.controller.sample(query, rng, self.shortlist.size if self.shortlist else 1)
        ]
        if self.shortlist is None:
            return choices[0]
        _, features, weights, cost_per_call = self.shortlist
        utility = np.hstack(features(choices, task, query, model)) @ weights - cost_per_call * features.calls(
            choices
        )
        return choices[int(utility.argmax())]

    def programs(self, tasks: Sequence[Task], model: str) -> list[Architecture]:
        pairs = zip(tasks, self.embedder.embed_tasks(tasks).astype(float), strict=True)
        return [self.supernet.architecture(self.choose(task, query, model), model) for task, query in pairs]

    def write(self, folder: Path) -> dict[str, Any]:
        arrays: dict[str, Any] = {**self.controller.weights, "embeddings": self.controller.embeddings}
        arrays["probe"] = self.embedder.embed_tasks([_PROBE])[0]
        record = {
            "domain": self.supernet.domain,
            "answer_format": self.supernet.answer_format,
            "operators": [operator.name for operator in self.supernet.operators],
            "instructions": {name: operator.instruction for name, operator in self.supernet.by_name.items()},
            "threshold": self.controller.threshold,
            "logit_scale": self.controller.logit_scale,
        }
        if self.shortlist:
            arrays |= {"basis": self.shortlist.features.basis, "shortlist": self.shortlist.weights}
            record |= {"shortlist": self.shortlist.size, "cost_per_call": self.shortlist.cost_per_call}
        np.savez(folder / _ARRAYS, **arrays)
        # The weights mean nothing without the model that embedded the queries, which an upgrade replaces.
        if isinstance(self.embedder, Scorer):
            shutil.copytree(self.embedder.folder, folder / _MODEL, copy_function=shutil.copyfile)
        return record

    @classmethod
    def read(
        cls, file: Path, manifest: Mapping[str, Any], scorer: Any, operators: Sequence[Operator]
    ) -> Policy:
        instructions = field(manifest, "instructions", dict, file)
        instructions = {name: field(instructions, name, str, file) for name in instructions}
        domain, answer_format = (field(manifest, name, str, file) for name in ("domain", "answer_format"))
        supernet = Supernet(domain, answer_format, operators, instructions)
        trained_on = names(manifest, "operators", file, [])
        if trained_on != tuple(operator.name for operator in supernet.operators):
            raise InputError(
                f"{file}: the controller was trained on the operators {', '.join(trained_on)}; "
                "pass the same --operators as the search had"
            )
        arrays = _read_arrays(file.with_name(_ARRAYS))
        scorer = scorer or Scorer.load(file.with_name(_MODEL) if file.with_name(_MODEL).is_dir() else None)
        probe = scorer.embed_tasks([_PROBE])[0]
        if probe.shape != arrays["probe"].shape or not np.allclose(probe, arrays["probe"], atol=2e-3):
            raise InputError(
                f"{file}: the controller was trained with another scorer model; name it with --scorer"
            )
        threshold, logit_scale = (field(manifest, name, float, file) for name in ("threshold", "logit_scale"))
        weights, roles = {name: arrays[name] for name in _WEIGHTS}, [o.role for o in supernet.operators]
        controller = Controller(weights, arrays["embeddings"], roles, threshold, logit_scale)
        shortlist = None
        if (size := field(manifest, "shortlist", int, file, 1)) > 1 and "shortlist" in arrays:
            cost_per_call = field(manifest, "cost_per_call", float, file, 0.0)
            shortlist = Shortlist(
                size, Features(scorer, supernet, arrays["basis"]), arrays["shortlist"], cost_per_call
            )
        return cls(controller, supernet, scorer, shortlist)


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            return {name: archive[name] for name in (*_WEIGHTS, "embeddings", "probe", *archive.files)}
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: missing or damaged ({type(error).__name__})") from None
