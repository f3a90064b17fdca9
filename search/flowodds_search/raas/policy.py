"""A trained controller, ready for new queries, and its files."""

from __future__ import annotations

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
from flowodds_search.graders import whole_task
from flowodds_search.loop.surrogate import Blocks, describe
from flowodds_search.raas.controller import Controller
from flowodds_search.raas.operators import Operator, State
from flowodds_search.raas.supernet import Supernet
from flowodds_search.session import OnModel, Program

_ARRAYS, _MODEL = "controller.npz", "scorer"
_WEIGHTS = ("query", "query_bias", "operator", "previous", "operator_bias")
_PROBE = "Which is larger, two thirds or three fifths?"
_TASK_DIRECTIONS = 4


def query_basis(queries: np.ndarray) -> np.ndarray:
    """The mean query, then the main directions in which queries differ."""
    centred = queries - queries.mean(0)
    directions = np.linalg.svd(centred, full_matrices=False)[2][:_TASK_DIRECTIONS]
    spread = np.sqrt(((centred @ directions.T) ** 2).sum(1).mean())
    return np.vstack([queries.mean(0), directions / max(spread, 1e-3)])


def by_query(traits: np.ndarray, basis: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Each row's traits, crossed with where the query lies."""
    return (traits[:, :, None] * (basis[1:] @ (query - basis[0]))).reshape(len(traits), -1)


class Features(NamedTuple):
    """Describes sampled workflows to the surrogate.

    Attributes:
        basis: the mean query, then its main directions.
        models: the LLMs to choose among, if there is a choice.
    """

    scorer: Any
    supernet: Supernet
    basis: np.ndarray
    models: tuple[str, ...] = ()

    @classmethod
    def fit(
        cls, scorer: Any, supernet: Supernet, queries: np.ndarray, models: Sequence[str] = ()
    ) -> Features:
        return cls(scorer, supernet, query_basis(queries), tuple(models))

    def __call__(
        self, choices: Sequence[tuple[int, ...]], task: Task, query: np.ndarray, model: str
    ) -> Blocks:
        workflows = [self.supernet.architecture(chosen, model).workflow for chosen in choices]
        amounts = np.sqrt(self.supernet.counts(choices))
        last = self.supernet.counts([chosen[-1:] for chosen in choices])
        structure = [np.hstack([amounts, last]), by_query(amounts, self.basis, query)]
        if self.models:
            llm = np.tile([float(name == model) for name in self.models], (len(choices), 1))
            structure += [llm, by_query(llm, self.basis, query)]
        return describe(self.scorer, workflows, whole_task(task), *structure)

    def calls(self, choices: Sequence[tuple[int, ...]]) -> np.ndarray:
        usual = [operator.calls for operator in self.supernet.operators]
        return self.supernet.counts(choices) @ usual + self.supernet.fixed_calls


class Shortlist(NamedTuple):
    """Picks among several samples by estimated utility. It needs no reference answer and no LLM call.

    `model_costs` replaces `cost_per_call` for each LLM, where there is a choice.
    """

    size: int
    features: Features
    weights: np.ndarray
    cost_per_call: float
    model_costs: tuple[float, ...] = ()

    def utility(
        self, choices: Sequence[tuple[int, ...]], task: Task, query: np.ndarray, model: str
    ) -> np.ndarray:
        cost = dict(zip(self.features.models, self.model_costs, strict=True)).get(model, self.cost_per_call)
        scores = np.hstack(self.features(choices, task, query, model)) @ self.weights
        return scores - cost * self.features.calls(choices)


@dataclass(frozen=True)
class Policy:
    """Chooses a workflow for each query. The same query always gets the same one.

    `model` is the LLM that a search chose for all queries. A shortlist chooses one for each.
    """

    controller: Controller
    supernet: Supernet
    embedder: Any
    shortlist: Shortlist | None = None
    model: str | None = None

    @property
    def name(self) -> str:
        if self.shortlist is None:
            return f"controller on {self.model}" if self.model else "controller"
        models = self.shortlist.features.models
        return (
            f"controller, best of {self.shortlist.size} samples" + bool(models) * f" on {' or '.join(models)}"
        )

    @property
    def models(self) -> tuple[str, ...]:
        return self.shortlist.features.models if self.shortlist else tuple(filter(None, [self.model]))

    @property
    def runs_code(self) -> bool:
        return self.supernet.runs_code

    def choose(self, task: Task, query: np.ndarray, model: str) -> tuple[int, ...]:
        return self.pick(task, query, model)[0]

    def pick(self, task: Task, query: np.ndarray, model: str) -> tuple[tuple[int, ...], str]:
        """The operators for this query and their LLM, given the executor's name."""
        rng = np.random.default_rng(int(digest(whole_task(task).text), 16))
        size, models = self.shortlist.size if self.shortlist else 1, self.models or (model,)
        choices = [sample.chosen for sample in self.controller.sample(query, rng, size)]
        if self.shortlist is None:
            return choices[0], models[0]
        utility = np.concatenate([self.shortlist.utility(choices, task, query, name) for name in models])
        row, column = divmod(int(utility.argmax()), len(choices))
        return choices[column], models[row]

    def program(self, chosen: tuple[int, ...], model: str, executor: str) -> Program:
        architecture = self.supernet.architecture(chosen, model)
        return architecture if model == executor else OnModel(architecture, model)

    def programs(self, tasks: Sequence[Task], model: str) -> list[Program]:
        queries = self.embedder.embed_tasks([whole_task(task) for task in tasks]).astype(float)
        pairs = zip(tasks, queries, strict=True)
        return [self.program(*self.pick(task, query, model), model) for task, query in pairs]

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
            # These are no more than their instructions, so they load without the file that defined them.
            "one_call": {o.name: o.role for o in self.supernet.operators if _is_one_call(o)},
            "llms": list(self.models),
        }
        if self.shortlist:
            arrays |= {"basis": self.shortlist.features.basis, "shortlist": self.shortlist.weights}
            record |= {"shortlist": self.shortlist.size, "cost_per_call": self.shortlist.cost_per_call}
            arrays["model_costs"] = np.array(self.shortlist.model_costs, float)
        np.savez(folder / _ARRAYS, **arrays)
        # The weights mean nothing without the model that embedded the queries, which an upgrade replaces.
        if isinstance(self.embedder, Scorer):
            self.embedder.save(folder / _MODEL)
        return record

    @classmethod
    def read(
        cls, file: Path, manifest: Mapping[str, Any], scorer: Any, operators: Sequence[Operator]
    ) -> Policy:
        instructions = field(manifest, "instructions", dict, file)
        instructions = {name: field(instructions, name, str, file) for name in instructions}
        domain, answer_format = (field(manifest, name, str, file) for name in ("domain", "answer_format"))
        roles = field(manifest, "one_call", dict, file, {})
        stored = [Operator(name, "", role=field(roles, name, str, file)) for name in roles]
        trained_on, models = names(manifest, "operators", file, []), names(manifest, "llms", file, [])
        try:
            own = [*stored, *operators] if isinstance(operators, list | tuple) else operators
            supernet = Supernet(domain, answer_format, own, instructions, only=trained_on)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        arrays = _read_arrays(file.with_name(_ARRAYS))
        scorer = scorer or Scorer.load(file.with_name(_MODEL) if file.with_name(_MODEL).is_dir() else None)
        probe = scorer.embed_tasks([_PROBE])[0]
        if probe.shape != arrays["probe"].shape or not np.allclose(probe, arrays["probe"], atol=2e-3):
            raise InputError(
                f"{file}: the controller was trained with another scorer model; name it with --scorer"
            )
        threshold, logit_scale = (field(manifest, name, float, file) for name in ("threshold", "logit_scale"))
        weights, kinds = {name: arrays[name] for name in _WEIGHTS}, [o.role for o in supernet.operators]
        if len(kinds) != len(arrays["embeddings"]):
            raise InputError(
                f'{file}: "operators" must list the {len(arrays["embeddings"])} it was trained on'
            )
        controller = Controller(weights, arrays["embeddings"], kinds, threshold, logit_scale)
        if (size := field(manifest, "shortlist", int, file, 1)) <= 1 or "shortlist" not in arrays:
            return cls(controller, supernet, scorer, model=next(iter(models), None))
        costs = tuple(arrays.get("model_costs", np.zeros(0)).tolist())
        if len(costs) != len(models):
            raise InputError(f'{file}: "llms" must list the {len(costs)} it was trained on')
        features = Features(scorer, supernet, arrays["basis"], models)
        cost_per_call = field(manifest, "cost_per_call", float, file, 0.0)
        return cls(
            controller, supernet, scorer, Shortlist(size, features, arrays["shortlist"], cost_per_call, costs)
        )


def _is_one_call(operator: Operator) -> bool:
    return operator.apply is State.solve and operator.calls == 1 and not operator.runs_code


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            return {name: archive[name] for name in (*_WEIGHTS, "embeddings", "probe", *archive.files)}
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: missing or damaged ({type(error).__name__})") from None
